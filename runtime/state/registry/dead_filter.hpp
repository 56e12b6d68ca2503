// Tells a hook, without a lock or a write, that a handle is certainly not among the dead.
// A counting Bloom filter, with one writer at a time.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace cuguard {

// Its high half is well mixed. One multiplication would crowd evenly spaced addresses together.
inline std::uint64_t hash_address(const void* handle) {
  const std::uint64_t mixed = reinterpret_cast<std::uintptr_t>(handle) * 0x9e3779b97f4a7c15;
  return (mixed ^ (mixed >> 32)) * 0x9e3779b97f4a7c15;
}

class DeadFilter {
 public:
  bool may_hold(const void* handle) const {
    const std::uint64_t hash = hash_address(handle);
    if (counters_[first(hash)].load(std::memory_order_relaxed) == 0) [[likely]]
      return false;
    return counters_[second(hash)].load(std::memory_order_relaxed) != 0;
  }

  void change(const void* handle, int step) {
    const std::uint64_t hash = hash_address(handle);
    change(counters_[first(hash)], step);
    change(counters_[second(hash)], step);
  }

 private:
  using Counter = std::atomic<std::uint8_t>;

  // Both lie in one cache line.
  static std::size_t first(std::uint64_t hash) { return hash >> 48; }
  static std::size_t second(std::uint64_t hash) { return first(hash) ^ (hash >> 42 & 63); }

  static void change(Counter& counter, int step) {
    // A full counter has lost count and stays full, which costs only a look in the registry.
    const std::uint8_t count = counter.load(std::memory_order_relaxed);
    if (count != UINT8_MAX) counter.store(count + step, std::memory_order_relaxed);
  }

  alignas(64) std::array<Counter, 1 << 16> counters_{};
};

}  // namespace cuguard
