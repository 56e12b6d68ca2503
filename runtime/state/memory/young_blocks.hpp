// Most blocks are freed before anyone asks what lies at an address. So a new block waits in this
// table, which costs a pool one atomic operation and no lock, until Blocks sorts it in.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "runtime/base/os/modules.hpp"

namespace cuguard {

class YoungBlocks {
 public:
  // False if the block's slot is taken, or the block does not fit in a slot.
  bool try_add(os::AddressRange block) {
    const std::uint64_t packed = pack(block);
    const std::size_t index = index_of(block.begin);
    std::uint64_t free = 0;
    if (packed == 0 || !slots_[index].compare_exchange_strong(free, packed)) return false;
    has_blocks_[index / group_size].store(true, std::memory_order_release);
    return true;
  }

  // False if the block is not here.
  bool try_remove(std::uintptr_t begin) {
    std::atomic<std::uint64_t>& slot = slots_[index_of(begin)];
    std::uint64_t packed = slot.load(std::memory_order_relaxed);
    return unpack(packed).begin == begin && slot.compare_exchange_strong(packed, 0);
  }

  bool has_block_beginning_at(std::uintptr_t begin) const {
    return unpack(slots_[index_of(begin)]).begin == begin;
  }

  // These two need Locked<Memory>, so that a free which misses a block here finds it sorted.
  // Empties the slot for a block at `begin`. The range is empty if the slot was.
  os::AddressRange evict(std::uintptr_t begin) {
    return unpack(slots_[index_of(begin)].exchange(0));
  }
  void take_all(auto take) {
    for (std::size_t group = 0; group < has_blocks_.size(); ++group) {
      if (!has_blocks_[group] || !has_blocks_[group].exchange(false)) continue;
      for (auto& slot : std::span(slots_).subspan(group * group_size, group_size)) {
        if (slot != 0) take(unpack(slot.exchange(0)));
      }
    }
  }

 private:
  static constexpr int index_bits = 12;
  static constexpr std::size_t group_size = 64;
  // A slot holds an address of 48 bits and a size of 34, both in PyTorch's units of 512 bytes.
  static constexpr int unit_bits = 9;
  static constexpr int size_bits = 25;

  static std::size_t index_of(std::uintptr_t begin) {
    return begin * 0x9e3779b97f4a7c15 >> (64 - index_bits);
  }

  static os::AddressRange unpack(std::uint64_t packed) {
    const std::uintptr_t begin = packed >> size_bits << unit_bits;
    return {begin, begin + ((packed & ((1 << size_bits) - 1)) << unit_bits)};
  }

  static std::uint64_t pack(os::AddressRange block) {
    const std::uint64_t size = block.end - block.begin;
    const bool fits = (block.begin | size) % (1 << unit_bits) == 0 &&
                      size >> (unit_bits + size_bits) == 0 &&
                      block.begin >> (unit_bits + 64 - size_bits) == 0;
    return fits ? block.begin >> unit_bits << size_bits | size >> unit_bits : 0;
  }

  std::array<std::atomic<bool>, (1 << index_bits) / group_size> has_blocks_{};
  std::array<std::atomic<std::uint64_t>, 1 << index_bits> slots_{};
};

inline constinit YoungBlocks young_blocks;

}  // namespace cuguard
