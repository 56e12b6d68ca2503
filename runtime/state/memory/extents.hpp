// For `full`: the last use, on each stream, of each block and of each allocation without blocks.
#pragma once

#include <array>
#include <deque>

#include "runtime/state/memory/range_map.hpp"
#include "runtime/state/memory/resource.hpp"

namespace cuguard {

// A use by a block that has been freed since.
struct FormerAccess : Access {
  os::AddressRange range;
  CallSite freed;
};

struct Extent {
  enum class Type : std::uint8_t { allocation, live_block, freed_block };

  os::AddressRange range;  // empty while it is unused
  Type type = Type::allocation;
  ResourcePtr allocation;  // for a block, null until someone asks
  Accesses accesses;
  // Those of earlier blocks at these addresses, until the next block's first use.
  std::vector<FormerAccess> inherited;
  CallSite freed;
  StreamId last_owners_stream = 0;  // 0 unless the block before this one was used on just one

  // Whether this block has been used just as the last one here was, on a single stream.
  bool is_routine() const {
    return accesses.size() == 1 && accesses[0].point.stream == last_owners_stream;
  }
};

// A pool hands the same addresses out again and again, so a freed block keeps its extent, and the
// next block of that size takes it over.
class Extents {
 public:
  Extent* find(std::uintptr_t address) {
    Extent*& known = recent_[(address * 0x9e3779b97f4a7c15) >> (64 - recent_bits)];
    if (known == nullptr || !known->range.contains(address)) [[unlikely]]
      known = search(address);
    return known;
  }
  void for_each(os::AddressRange range, auto visit) {
    by_range_.for_each(range, [&](Extent* extent) { visit(*extent); });
  }

  Extent& add_allocation(const ResourcePtr& allocation);
  void add_block(os::AddressRange range);
  void free_block(Extent& block, const CallSite& freed);
  // The driver has freed or reissued the range. Live blocks stay if `keeps_blocks`, unused.
  void remove(os::AddressRange range, bool keeps_blocks);

 private:
  static constexpr int recent_bits = 12;

  Extent* search(std::uintptr_t address);
  Extent& insert(Extent extent);
  void retire(Extent& extent);
  void carve_block(os::AddressRange range);

  RangeMap<Extent*> by_range_;
  std::array<Extent*, 1 << recent_bits> recent_{};  // by a hash of an address in each
  std::deque<Extent> storage_;                      // never shrinks, so `recent_` cannot dangle
  std::vector<Extent*> unused_;
};

}  // namespace cuguard
