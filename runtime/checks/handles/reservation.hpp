// Keeps a destroyed handle's address from being reissued, without keeping the object. The driver's
// handles are small heap blocks, and the heap gives the block freed last to the next who asks.
//
// For a stream it is the only way: once a context has about 35 alive, creating another waits for
// all running work, which hangs a program whose kernel is waiting for the host.
#pragma once

#include <absl/functional/function_ref.h>
#include <atomic>
#include <optional>

namespace cuguard {

// For one kind of handle, whose size it finds by trying.
class Reserver {
 public:
  // Runs `destroy`, and returns whether the block at `address` is now ours, to go to std::free.
  // Until then the address is only compared, so a driver that allocates otherwise just gives false.
  bool destroy_and_reserve(void* address, absl::FunctionRef<bool()> destroy);

 private:
  // The sizes that glibc caches for each thread: 24, 40, ... 1032.
  static constexpr int size_classes = 64;
  struct Classes {
    int first;
    int last;
  };

  static Classes around(int index);
  static std::optional<int> take_back_from(Classes classes, void* address);
  bool search(Classes classes, void* address, absl::FunctionRef<bool()> destroy);

  // The heap adds to a block what is too little to split off, so some handles are of the next
  // class, and this may have been learnt from one. After a miss it is learnt again.
  std::atomic<int> known_class_{size_classes};
  std::atomic<bool> has_just_missed_{false};
  std::atomic<int> searches_left_{8};
};

}  // namespace cuguard
