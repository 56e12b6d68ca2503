#include "runtime/report/trail_cache.hpp"

#include "runtime/word_hash.hpp"

namespace cuguard {
namespace {

constexpr std::uint64_t being_written = 1;
constexpr int distance_bits = 16;
constexpr std::uint64_t distance_mask = (1 << distance_bits) - 1;

const std::uintptr_t* words_of(const os::Frame& frame) {
  return static_cast<const std::uintptr_t*>(frame.frame_address);
}

// Counts from 1, so that no step is 0.
std::uint64_t distance(const std::uintptr_t* word, const os::Frame& frame) {
  return static_cast<std::uint64_t>(word - words_of(frame)) + 1;
}

}  // namespace

std::uint64_t TrailCache::find(std::uint64_t& key, const os::Frame& start) const {
  const std::uintptr_t* words = words_of(start) - 1;
  for (;;) {
    const Entry& entry = entries_[key % entries_.size()];
    if (entry.key.load(std::memory_order_acquire) != key) return 0;
    const std::uint64_t value = entry.value.load(std::memory_order_acquire);
    std::uint64_t difference = 0;
    const auto* next = entry.steps.data();
    while (difference <= distance_mask) {
      const std::uint64_t step = (next++)->load(std::memory_order_acquire);
      if (entry.key.load(std::memory_order_relaxed) != key) return 0;
      if (step == 0) return value;
      difference = words[step & distance_mask] << distance_bits ^ step;
    }
    WordHash next_key;
    next_key.add(key, difference);
    key = next_key.value();
  }
}

void TrailCache::insert(std::uint64_t key, const os::Frame& start, const os::Trail& trail,
                        std::uint64_t value) {
  if (trail.length == 0 || trail.length > os::Trail::room) return;
  const auto words = std::span(trail.words).first(trail.length);
  for (const std::uintptr_t* word : words) {
    if (distance(word, start) > distance_mask) return;
  }
  Entry& entry = entries_[key % entries_.size()];
  if (entry.key.exchange(being_written, std::memory_order_acquire) == being_written) return;
  auto* step = entry.steps.data();
  for (const std::uintptr_t* word : words) {
    (step++)->store(*word << distance_bits | distance(word, start), std::memory_order_release);
  }
  step->store(0, std::memory_order_release);
  entry.value.store(value, std::memory_order_release);
  entry.key.store(key, std::memory_order_release);
}

}  // namespace cuguard
