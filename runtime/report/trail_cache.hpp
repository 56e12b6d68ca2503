// Spares a walk of the stack when the words that decided an earlier one are still in place. Each
// step of a walk waits for the one before; these comparisons do not. A hit writes nothing.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "runtime/os/unwind.hpp"

namespace cuguard {

// A key stands for one frame of one thread, and for all else that a walk from there depends on.
// Where the stack parts from a key's trail, the word found there makes the next key to try, so any
// number of callers can share a frame. Values are never 0.
class TrailCache {
 public:
  // 0 on a miss, with `key` changed to the one to insert under. Reads no word that a walk would
  // not.
  std::uint64_t find(std::uint64_t& key, const os::Frame& start) const;
  void insert(std::uint64_t key, const os::Frame& start, const os::Trail& trail,
              std::uint64_t value);

 private:
  struct alignas(64) Entry {
    // Only the key's own thread puts it here, so while that reads it cannot go and come back.
    std::atomic<std::uint64_t> key{0};
    std::atomic<std::uint64_t> value{0};
    // The low 48 bits of a word, then its distance from the frame. 0 ends the list.
    std::array<std::atomic<std::uint64_t>, os::Trail::room + 1> steps{};
  };

  std::array<Entry, 2048> entries_{};
};

}  // namespace cuguard
