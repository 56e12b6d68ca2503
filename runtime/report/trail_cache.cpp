#include "runtime/report/trail_cache.hpp"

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

std::uint64_t TrailCache::Entry::follow(std::uint64_t own_key, const std::uintptr_t* frame) const {
  const std::uint64_t found = value.load(std::memory_order_acquire);
  for (const auto* next = steps.data();; ++next) {
    const std::uint64_t step = next->load(std::memory_order_acquire);
    if (key.load(std::memory_order_relaxed) != own_key) return 0;
    if (step == 0) return found;
    if ((frame[(step & distance_mask) - 1] << distance_bits ^ step) > distance_mask) return 0;
  }
}

std::uint64_t TrailCache::find(std::uint64_t key, const os::Frame& start) const {
  for (const Entry& entry : std::span(entries_).subspan(key % size, ways)) {
    if (entry.key.load(std::memory_order_acquire) != key) continue;
    if (const std::uint64_t value = entry.follow(key, words_of(start))) return value;
  }
  return 0;
}

void TrailCache::insert(std::uint64_t key, const os::Frame& start, const os::Trail& trail,
                        std::uint64_t value) {
  if (trail.length == 0 || trail.length > os::Trail::room) return;
  const auto words = std::span(trail.words).first(trail.length);
  for (const std::uintptr_t* word : words) {
    if (distance(word, start) > distance_mask) return;
  }
  static constinit thread_local std::size_t insertions = 0;
  Entry& entry = entries_[key % size + insertions++ % ways];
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
