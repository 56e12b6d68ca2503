#include "runtime/checks/handles/reservation.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>

namespace cuguard {
namespace {

using Block = std::unique_ptr<void, decltype([](void* block) { std::free(block); })>;

constexpr std::size_t size_of_class(int index) { return 24 + 16 * static_cast<std::size_t>(index); }

// Frees slots in glibc's per-thread cache, so that the handle's block lands there, out of other
// threads' reach. A malloc from an empty cache refills it, so the first pass gets blocks, and the
// second frees them and takes them back.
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

Reserver::Classes Reserver::around(int index) {
  return {std::max(index - 1, 0), std::min(index + 1, size_classes - 1)};
}

std::optional<int> Reserver::take_back_from(Classes classes, void* address) {
  for (int index = classes.first; index <= classes.last; ++index) {
    if (take_back(address, size_of_class(index))) return index;
  }
  return std::nullopt;
}

// Only this sets known_class_, because it first makes room in each class. Otherwise malloc may
// split the freed block for a request of another size.
bool Reserver::search(Classes classes, void* address, absl::FunctionRef<bool()> destroy) {
  std::array<Room, size_classes> rooms;
  for (int index = classes.first; index <= classes.last; ++index) {
    rooms[index].make(size_of_class(index));
  }
  const std::optional<int> found = destroy() ? take_back_from(classes, address) : std::nullopt;
  if (found) known_class_ = *found;
  return found.has_value();
}

bool Reserver::destroy_and_reserve(void* address, absl::FunctionRef<bool()> destroy) {
  const int known = known_class_.load(std::memory_order_relaxed);
  if (known == size_classes) {
    bool destroyed = false;
    const auto try_destroy = [&] { return destroyed = destroy(); };
    if (searches_left_ <= 0) {
      destroy();
    } else if (search({0, size_classes - 1}, address, try_destroy)) {
      return true;
    }
    if (destroyed) --searches_left_;
    return false;
  }
  if (has_just_missed_ && has_just_missed_.exchange(false)) {
    return search(around(known), address, destroy);
  }
  Room room;
  room.make(size_of_class(known));
  if (!destroy()) return false;
  if (take_back(address, size_of_class(known))) return true;
  has_just_missed_ = true;
  return take_back_from(around(known), address).has_value();
}

}  // namespace cuguard
