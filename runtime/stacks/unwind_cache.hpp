// Avoids unwinding, which takes microseconds, when the return addresses and frame pointers that an
// earlier walk read are still on the stack. A hit takes no lock and writes nothing.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "runtime/stacks/unwind.hpp"

namespace cuguard {

// A key is a hash of the thread and the frame at which a walk starts. If the stack differs from the
// inputs stored under a key, the first word that differs is hashed into the next key to try. So
// many stacks can share a starting frame. Values are never 0.
class UnwindCache {
 public:
  // 0 on a miss, with `key` changed to the one to insert under. It stops at the first difference,
  // and so reads only what a walk would read.
  std::uint64_t find(std::uint64_t& key, const os::Frame& start) const;
  void insert(std::uint64_t key, const os::Frame& start, const os::UnwindInputs& inputs,
              std::uint64_t value);

 private:
  static constexpr std::size_t size = 4096;
  static constexpr std::size_t ways = 8;
  static constexpr std::size_t steps_in_entry = 39;

  struct alignas(64) Entry {
    // The cached value or, if all steps are used, the key of the entry that holds the next steps.
    std::atomic<std::uint64_t> value{0};
    // Each is the low 48 bits of a stack word, then its distance from the frame. 0 ends the list.
    std::array<std::atomic<std::uint64_t>, steps_in_entry> steps{};
  };

  // The index of the key's entry, or `size`.
  std::size_t index_of(std::uint64_t key) const;
  std::size_t choose_index(std::uint64_t key);

  // Only one thread uses a given key. So if find() still sees its key after reading a step, no
  // other thread has overwritten that entry meanwhile.
  alignas(64) std::array<std::atomic<std::uint64_t>, size> keys_{};
  std::array<Entry, size> entries_{};
  std::atomic<std::size_t> evictions_{0};
};

}  // namespace cuguard
