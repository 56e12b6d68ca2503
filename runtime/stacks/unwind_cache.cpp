#include "runtime/stacks/unwind_cache.hpp"

#include <utility>

#include "runtime/base/word_hash.hpp"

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

std::size_t UnwindCache::index_of(std::uint64_t key) const {
  for (std::size_t way = 0; way < ways; ++way) {
    const std::size_t index = (key % size) ^ way;
    if (keys_[index].load(std::memory_order_acquire) == key) return index;
  }
  return size;
}

std::size_t UnwindCache::choose_index(std::uint64_t key) {
  for (std::size_t way = 0; way < ways; ++way) {
    const std::size_t index = (key % size) ^ way;
    if (keys_[index] == key || keys_[index] == 0) return index;
  }
  return (key % size) ^ (evictions_++ % ways);
}

std::uint64_t UnwindCache::find(std::uint64_t& key, const os::Frame& start) const {
  const std::uintptr_t* words = words_of(start) - 1;
  for (std::size_t index = index_of(key); index != size; index = index_of(key)) {
    const Entry& entry = entries_[index];
    std::uint64_t value = entry.value.load(std::memory_order_acquire);
    for (const auto& stored : entry.steps) {
      const std::uint64_t step = stored.load(std::memory_order_acquire);
      if (keys_[index].load(std::memory_order_relaxed) != key) return 0;
      if (step == 0) return value;
      const std::uint64_t difference = words[step & distance_mask] << distance_bits ^ step;
      if (difference > distance_mask) {
        WordHash branch;
        branch.add(key, difference);
        value = branch.value();
        break;
      }
    }
    key = value;
  }
  return 0;
}

void UnwindCache::insert(std::uint64_t key, const os::Frame& start, const os::UnwindInputs& inputs,
                         std::uint64_t value) {
  if (inputs.length == 0 || inputs.length > os::UnwindInputs::room) return;
  auto words = std::span(inputs.words).first(inputs.length);
  for (const std::uintptr_t* word : words) {
    if (distance(word, start) > distance_mask) return;
  }
  for (bool goes_on = true; goes_on;) {
    const std::size_t index = choose_index(key);
    if (keys_[index].exchange(being_written, std::memory_order_acquire) == being_written) return;
    // The next entry's key hashes these steps, so only a stack that matches them all reaches it.
    WordHash next_key;
    goes_on = words.size() >= steps_in_entry;
    for (auto& stored : entries_[index].steps) {
      const std::uint64_t step =
          words.empty() ? 0 : *words.front() << distance_bits | distance(words.front(), start);
      stored.store(step, std::memory_order_release);
      if (words.empty()) break;
      next_key.add(key, step);
      words = words.subspan(1);
    }
    entries_[index].value.store(goes_on ? next_key.value() : value, std::memory_order_release);
    keys_[index].store(std::exchange(key, next_key.value()), std::memory_order_release);
  }
}

}  // namespace cuguard
