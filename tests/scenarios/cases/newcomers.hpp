// Gets a driver to reissue a freed address. The real one keeps its objects on the C heap, where an
// address comes back only once the allocator's caches are full, so one newcomer is not enough.
#pragma once

#include <vector>

#include "tests/scenarios/host/host.hpp"

namespace scenarios {

template <class Handle>
void fill_allocator_caches(Handle (*make)(), CUresult (*destroy)(Handle)) {
  for (int round = 0; round < 32; ++round) CHECK(destroy(make()));
}

// Live handles, the last of them at `freed` if the driver can be brought to that. Too few are
// destroyed on the way to push `freed` out of cuguard's guarantee.
template <class Handle>
std::vector<Handle> newcomers_up_to(Handle freed, Handle (*make)(), CUresult (*destroy)(Handle)) {
  for (int round = 0; round < 32; ++round) {
    Handle handle = make();
    if (handle == freed) return {handle};
    CHECK(destroy(handle));
  }
  std::vector<Handle> newcomers{make()};
  while (newcomers.size() < 100 && newcomers.back() != freed) newcomers.push_back(make());
  return newcomers;
}

}  // namespace scenarios
