// Keeps a destroyed stream's address from being reissued, without keeping the stream.
//
// A live stream cannot serve as a shell: once a context has about 35, creating another waits for
// all running work, which hangs a program whose kernel is waiting for the host. But a stream's
// handle is a small heap block, and the heap gives the block freed last to the next who asks.
#pragma once

#include <absl/functional/function_ref.h>

#include "runtime/cuda.hpp"

namespace cuguard {

// Runs `destroy`, and returns whether the block at `address` is now ours, to be given to std::free.
// The address is only ever compared, so a driver that allocates otherwise just gives false.
bool destroy_and_reserve(void* address, absl::FunctionRef<bool()> destroy);

}  // namespace cuguard
