// The live blocks of the host's own pools, such as PyTorch's caching allocator.
#pragma once

#include <array>
#include <vector>

#include "runtime/state/memory/range_map.hpp"
#include "runtime/state/memory/resource.hpp"

namespace cuguard {

// Most blocks are freed before anyone asks what lies at an address. So a new block waits in a hash
// table, and is sorted among the others only when someone does.
class Blocks {
 public:
  void add(os::AddressRange range);
  // Gives the block's resource, if find() has made one.
  ResourcePtr remove(std::uintptr_t begin);
  void remove_all_in(os::AddressRange range);

  bool holds(std::uintptr_t address);
  // The block that holds `address`, or null.
  ResourcePtr find(std::uintptr_t address);

 private:
  struct Slot {
    os::AddressRange range;  // empty while the slot is free
    bool is_listed = false;
  };

  struct Sorted {
    std::uintptr_t end;
    ResourcePtr resource;
  };

  Slot& slot_of(std::uintptr_t begin);
  void sort_in(Slot& slot);
  void sort_all_in();
  ResourcePtr remove_sorted(std::uintptr_t begin);
  RangeMap<Sorted>::Entry* find_sorted(std::uintptr_t address);

  std::array<Slot, 1 << 13> unsorted_{};
  std::vector<Slot*> listed_;  // every slot in use, and perhaps more
  RangeMap<Sorted> sorted_;
};

}  // namespace cuguard
