#include "runtime/calls/reservation.hpp"

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>

namespace cuguard {
namespace {

using Block = std::unique_ptr<void, decltype([](void* block) { std::free(block); })>;

// The sizes that glibc caches for each thread: 24, 40, ... 1032.
constexpr std::size_t size_classes = 64;
constexpr std::size_t size_of_class(std::size_t index) { return 24 + 16 * index; }

// A full cache would pass a freed block on to where other threads can take it. Taking blocks makes
// room, unless the cache is empty, when glibc fills it: so some are put there first.
class Room {
 public:
  void make(std::size_t size) {
    for (int pass = 0; pass < 2; ++pass) {
      for (Block& block : blocks_) block.reset();
      for (Block& block : blocks_) block.reset(std::malloc(size));
    }
  }

 private:
  std::array<Block, 2> blocks_;
};

// The driver may have freed other blocks of this size after the one that is wanted.
bool take_back(void* address, std::size_t size) {
  std::array<Block, 8> misses;
  for (Block& miss : misses) {
    void* block = std::malloc(size);
    if (block == address) {
      // With a profiler attached, the CUDA runtime reads a handle before any hook can refuse it.
      std::memset(block, 0, size);
      return true;
    }
    miss.reset(block);
  }
  return false;
}

}  // namespace

bool Reserver::search_all_sizes(void* address, absl::FunctionRef<bool()> destroy) {
  std::array<Room, size_classes> rooms;
  for (std::size_t index = 0; index < size_classes; ++index)
    rooms[index].make(size_of_class(index));
  if (!destroy()) return false;
  for (std::size_t index = 0; index < size_classes; ++index) {
    if (!take_back(address, size_of_class(index))) continue;
    known_size_ = size_of_class(index);
    return true;
  }
  --searches_left_;
  return false;
}

bool Reserver::destroy_and_reserve(void* address, absl::FunctionRef<bool()> destroy) {
  const std::size_t size = known_size_.load(std::memory_order_relaxed);
  if (size == 0 && searches_left_ > 0) return search_all_sizes(address, destroy);
  if (size == 0) {
    destroy();
    return false;
  }
  Room room;
  room.make(size);
  return destroy() && take_back(address, size);
}

}  // namespace cuguard
