// The process's memory: what the driver has allocated, and the blocks into which the host's pools
// divide that. Read and written through a Locked<Memory>, which may be taken inside a Registry, but
// not around one.
#pragma once

#include "runtime/base/locked.hpp"
#include "runtime/driver/steps.hpp"
#include "runtime/state/memory/blocks.hpp"
#include "runtime/state/memory/extents.hpp"

namespace cuguard {

class Memory {
 public:
  Blocks blocks;
  Extents extents;  // empty but for `full`

  void add_allocation(Resource::Type type, os::AddressRange range, CUcontext context,
                      const CallSite& created);
  // The allocation that holds `address`, or the freed one that held it last. Null if there is none.
  const ResourcePtr& allocation_at(std::uintptr_t address);
  ResourcePtr live_allocation_at(std::uintptr_t address);
  // What a free of this address would free, or null.
  ResourcePtr live_allocation_beginning_at(std::uintptr_t address);
  void for_each_allocation(os::AddressRange range,
                           absl::FunctionRef<void(const ResourcePtr&)> visit);
  void forget_allocations(absl::FunctionRef<bool(const Resource&)> selects);
  // Whether the number lies between the lowest and the highest address ever allocated.
  bool may_be_address(std::uintptr_t number) const { return span_.contains(number); }

  void bury(const ResourcePtr& resource, const Death& death);

  // While a graph names this resource, which has gone or may go unseen, launches are checked.
  void check_launches_for(ResourcePtr resource);
  // Changes with each check_launches_for().
  std::uint64_t generation() const { return generation_; }
  // Ends the checking of launches if no graph names such a resource any more.
  void update_launch_checking();

 private:
  void forget_old_deaths();

  RangeMap<ResourcePtr> allocations_;
  std::size_t size_after_forgetting_ = 0;
  os::AddressRange span_;
  std::vector<ResourcePtr> checked_for_;
  std::uint64_t generation_ = 1;
};

// What a call that frees or unregisters one allocation is given. Its first argument.
inline std::uintptr_t freed_address(const Call& call) { return call.argument<std::uintptr_t>(0); }
bool frees_allocation(const EntryPoint& entry);

void track_allocations(const Steps& steps);

}  // namespace cuguard
