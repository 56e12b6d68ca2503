// The addresses of managed memory, in a form that a fault handler may read.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

namespace cuguard {

// One writer at a time, and any number of readers, who take no lock. Storage is never freed.
class AddressRanges {
 public:
  struct Range {
    std::atomic<std::uintptr_t> begin{0};
    std::atomic<std::uintptr_t> end{0};
  };

  Range* add(std::uintptr_t begin, std::uintptr_t end) {
    if (unused_.empty()) {
      auto* block = new Block{.next = blocks_};
      blocks_ = block;
      for (Range& range : block->ranges) unused_.push_back(&range);
    }
    Range* range = unused_.back();
    unused_.pop_back();
    range->begin = begin;
    range->end = end;
    return range;
  }

  void remove(Range* range) {
    range->end = 0;
    unused_.push_back(range);
  }

  // May say yes wrongly while a range is being replaced.
  bool may_contain(std::uintptr_t address) const {
    for (const Block* block = blocks_; block != nullptr; block = block->next) {
      for (const Range& range : block->ranges) {
        if (address < range.end && address >= range.begin) return true;
      }
    }
    return false;
  }

 private:
  struct Block {
    Block* next;
    std::array<Range, 128> ranges;
  };

  std::atomic<Block*> blocks_{nullptr};
  std::vector<Range*> unused_;
};

}  // namespace cuguard
