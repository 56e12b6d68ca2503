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
  std::array<std::array<Block, 4>, size_classes> room;
  for (std::size_t index = 0; index < size_classes; ++index) {
    for (Block& block : room[index]) block.reset(std::malloc(size_of_class(index)));
  }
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
  // A full cache would pass the block on to where other threads can take it, so room is made first.
  const std::array<Block, 2> room{Block(std::malloc(size)), Block(std::malloc(size))};
  return destroy() && take_back(address, size);
}

}  // namespace cuguard
