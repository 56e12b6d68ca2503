// A fixed-size cache from one word to another. It takes no lock, and a hit writes nothing.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace cuguard {

// A key's low bits choose its slot, so keys should be hashes. Values are never 0.
template <std::size_t size>
class WordCache {
 public:
  // 0 on a miss.
  std::uint64_t find(std::uint64_t key) const {
    const Entry* entry = &entries_[key % size];
    for (std::size_t way = 0; way < ways; ++way, ++entry) {
      const std::uint64_t value = entry->value.load(std::memory_order_acquire);
      const std::uint64_t mixed_key = entry->mixed_key.load(std::memory_order_relaxed);
      if ((mixed_key ^ scramble(value)) == key) [[likely]] {
        return value;
      }
    }
    return 0;
  }

  void insert(std::uint64_t key, std::uint64_t value) {
    Entry* const first = &entries_[key % size];
    Entry* entry = first;
    while (entry != first + ways && entry->value.load(std::memory_order_relaxed) != 0) ++entry;
    if (entry == first + ways) entry = first + evictions_++ % ways;
    entry->value.store(value, std::memory_order_release);
    entry->mixed_key.store(key ^ scramble(value), std::memory_order_relaxed);
  }

 private:
  static constexpr std::size_t ways = 4;

  // The key is stored XORed with a hash of the value, so an entry that two threads wrote at once,
  // with a field from each, matches no key.
  struct Entry {
    std::atomic<std::uint64_t> mixed_key{0};
    std::atomic<std::uint64_t> value{0};
  };
  static std::uint64_t scramble(std::uint64_t value) { return value * 0x9e3779b97f4a7c15; }

  std::array<Entry, size + ways - 1> entries_{};
  std::atomic<std::uint32_t> evictions_{0};
};

}  // namespace cuguard
