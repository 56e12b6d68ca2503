// Tells a hook, without a lock or a write, that a handle is certainly not among the dead.
// A counting Bloom filter for each kind, written only by the registry.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "runtime/registry/record.hpp"

namespace cuguard {

inline std::uint64_t hash_address(const void* handle) {
  const std::uint64_t mixed = reinterpret_cast<std::uintptr_t>(handle) * 0x9e3779b97f4a7c15;
  return (mixed ^ (mixed >> 32)) * 0x9e3779b97f4a7c15;
}

class DeadFilter {
 public:
  bool may_hold(Kind kind, const void* handle) const {
    const Counters& counters = counters_[static_cast<std::size_t>(kind)];
    const std::uint64_t hash = hash_address(handle);
    return counters[first(hash)].load(std::memory_order_relaxed) != 0 &&
           counters[second(hash)].load(std::memory_order_relaxed) != 0;
  }

  void change(Kind kind, const void* handle, int step) {
    Counters& counters = counters_[static_cast<std::size_t>(kind)];
    const std::uint64_t hash = hash_address(handle);
    for (const std::size_t index : {first(hash), second(hash)}) {
      // A full counter has lost count and stays full, which costs only a look in the registry.
      const std::uint8_t count = counters[index].load(std::memory_order_relaxed);
      if (count != UINT8_MAX) counters[index].store(count + step, std::memory_order_relaxed);
    }
  }

 private:
  using Counters = std::array<std::atomic<std::uint8_t>, 1 << 16>;
  static std::size_t first(std::uint64_t hash) { return hash >> 48; }
  static std::size_t second(std::uint64_t hash) { return (hash >> 32) & 0xffff; }

  std::array<Counters, kind_count> counters_{};
};

inline constinit DeadFilter dead_filter;

}  // namespace cuguard
