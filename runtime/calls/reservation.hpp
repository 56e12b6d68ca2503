// Keeps a destroyed handle's address from being reissued, without keeping the object. The driver's
// handles are small heap blocks, and the heap gives the block freed last to the next who asks.
//
// For a stream it is the only way: once a context has about 35 alive, creating another waits for
// all running work, which hangs a program whose kernel is waiting for the host.
#pragma once

#include <absl/functional/function_ref.h>
#include <atomic>
#include <cstddef>

namespace cuguard {

// For one kind of handle, whose size it finds by trying.
class Reserver {
 public:
  // Runs `destroy`, and returns whether the block at `address` is now ours, to go to std::free.
  // Until then the address is only compared, so a driver that allocates otherwise just gives false.
  bool destroy_and_reserve(void* address, absl::FunctionRef<bool()> destroy);

 private:
  bool search_all_sizes(void* address, absl::FunctionRef<bool()> destroy);

  std::atomic<std::size_t> known_size_{0};
  std::atomic<int> searches_left_{8};
};

}  // namespace cuguard
