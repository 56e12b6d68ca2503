// Adds the host's operations to the model's timelines.
#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard::managed {

// Work that holds the GPU.
void add_device_work(Call& call, CUstream stream);
// Work that does not, but that a stream still has to be synchronized for.
void add_operation(Call& call);

}  // namespace cuguard::managed
