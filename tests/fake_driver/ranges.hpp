// The free parts of one range of addresses. The lowest that fits is given out first.
#pragma once

#include <cstddef>
#include <iterator>
#include <map>

#include "cuda_abi.hpp"

namespace fake {

constexpr std::size_t round_up(std::size_t size, std::size_t unit) {
  return (size + unit - 1) / unit * unit;
}

// In a map of ranges by their starts, the one that holds the address, or else end().
auto range_holding(auto& ranges, CUdeviceptr address) {
  const auto after = ranges.upper_bound(address);
  if (after == ranges.begin()) return ranges.end();
  const auto found = std::prev(after);
  return address - found->first < found->second.size ? found : ranges.end();
}

class FreeRanges {
 public:
  FreeRanges(CUdeviceptr base, std::size_t size) : base_(base), size_(size) {
    holes_[base] = {size};
  }

  bool covers(CUdeviceptr address) const { return address - base_ < size_; }
  bool all_free() const { return !holes_.empty() && holes_.begin()->second.size == size_; }

  // False unless all of it is free.
  bool take_at(CUdeviceptr base, std::size_t size) {
    const auto hole = range_holding(holes_, base);
    if (hole == holes_.end()) return false;
    const std::size_t before = base - hole->first;
    const std::size_t room = hole->second.size - before;
    if (size > room) return false;
    hole->second.size = before;
    if (before == 0) holes_.erase(hole);
    if (size < room) holes_[base + size] = {room - size};
    return true;
  }

  // 0 when there is no room.
  CUdeviceptr take(std::size_t size, std::size_t alignment) {
    for (const auto& [start, hole] : holes_) {
      const CUdeviceptr base = round_up(start, alignment);
      if (base - start + size <= hole.size && take_at(base, size)) return base;
    }
    return 0;
  }

  void give_back(CUdeviceptr base, std::size_t size) {
    if (const auto next = holes_.extract(base + size)) size += next.mapped().size;
    const auto previous = range_holding(holes_, base - 1);
    (previous == holes_.end() ? holes_[base] : previous->second).size += size;
  }

 private:
  struct Hole {
    std::size_t size = 0;
  };

  CUdeviceptr base_;
  std::size_t size_;
  std::map<CUdeviceptr, Hole> holes_;
};

}  // namespace fake
