// The live blocks of the host's own pools, such as PyTorch's caching allocator.
#pragma once

#include "runtime/state/memory/range_map.hpp"
#include "runtime/state/memory/resource.hpp"

namespace cuguard {

// Together with `young_blocks`, which its callers may use directly.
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
  struct Sorted {
    std::uintptr_t end;
    ResourcePtr resource;
  };

  void sort_in(os::AddressRange range);
  void sort_all_in();
  RangeMap<Sorted>::Entry* find_sorted(std::uintptr_t address);

  RangeMap<Sorted> sorted_;
};

}  // namespace cuguard
