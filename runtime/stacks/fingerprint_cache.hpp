// Spares a walk of the stack, which takes microseconds, when the words that decided an earlier one
// are still in place. A hit takes no lock and writes nothing.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "runtime/stacks/unwind.hpp"

namespace cuguard {

// A key stands for one frame of one thread, and for all else that a walk from there depends on.
// Where the stack parts from a key's fingerprint, the word found there makes the next key to try,
// so any number of callers can share a frame. Values are never 0.
class FingerprintCache {
 public:
  // 0 on a miss, with `key` changed to the one to insert under. Reads no word that a walk would
  // not.
  std::uint64_t find(std::uint64_t& key, const os::Frame& start) const;
  void insert(std::uint64_t key, const os::Frame& start, const os::StackFingerprint& fingerprint,
              std::uint64_t value);

 private:
  static constexpr std::size_t size = 4096;
  static constexpr std::size_t ways = 8;
  static constexpr std::size_t steps_in_entry = 39;

  struct alignas(64) Entry {
    // If every step is used, the key of the entry in which the fingerprint goes on.
    std::atomic<std::uint64_t> value{0};
    // The low 48 bits of a word, then its distance from the frame. 0 ends the fingerprint.
    std::array<std::atomic<std::uint64_t>, steps_in_entry> steps{};
  };

  // The index of the key's entry, or `size`.
  std::size_t index_of(std::uint64_t key) const;
  std::size_t choose_index(std::uint64_t key);

  // Only a key's own thread puts it here, so while that thread reads it cannot go and come back.
  alignas(64) std::array<std::atomic<std::uint64_t>, size> keys_{};
  std::array<Entry, size> entries_{};
  std::atomic<std::size_t> evictions_{0};
};

}  // namespace cuguard
