#include "runtime/state/memory/memory.hpp"

#include <algorithm>

namespace cuguard {

void Memory::add_allocation(Resource::Type type, os::AddressRange range, CUcontext context,
                            const CallSite& created) {
  ResourcePtr allocation = make_resource(type, range);
  allocation->context = context;
  allocation->created = created;
  allocations_.assign(range, std::move(allocation));
  extents.remove(range, true);
  span_ = {span_.end != 0 ? std::min(span_.begin, range.begin) : range.begin,
           std::max(span_.end, range.end)};
  forget_old_deaths();
}

// A freed allocation stays until another takes its place, so most programs never get this far.
void Memory::forget_old_deaths() {
  constexpr std::size_t remembered = 16384;
  if (allocations_.size() < 2 * std::max(size_after_forgetting_, remembered)) return;
  std::vector<std::uint64_t> times;
  for_each_allocation(all_addresses, [&](const ResourcePtr& each) {
    if (each->death) times.push_back(each->death->site.nanoseconds);
  });
  if (times.size() > remembered) {
    const auto newest_to_go = times.end() - remembered;
    std::ranges::nth_element(times, newest_to_go);
    allocations_.erase_if(all_addresses, [&](os::AddressRange, const ResourcePtr& each) {
      return each->death && each->death->site.nanoseconds <= *newest_to_go && each.use_count() == 1;
    });
  }
  size_after_forgetting_ = allocations_.size();
}

const ResourcePtr& Memory::allocation_at(std::uintptr_t address) {
  static constinit const ResourcePtr none;
  const auto* found = allocations_.find(address);
  return found != nullptr ? found->value : none;
}

ResourcePtr Memory::live_allocation_at(std::uintptr_t address) {
  const ResourcePtr& allocation = allocation_at(address);
  return allocation != nullptr && allocation->is_live() ? allocation : nullptr;
}

ResourcePtr Memory::live_allocation_beginning_at(std::uintptr_t address) {
  const ResourcePtr allocation = live_allocation_at(address);
  return allocation != nullptr && allocation->range.begin == address ? allocation : nullptr;
}

void Memory::for_each_allocation(os::AddressRange range,
                                 absl::FunctionRef<void(const ResourcePtr&)> visit) {
  allocations_.for_each(range, visit);
}

void Memory::forget_allocations(absl::FunctionRef<bool(const Resource&)> selects) {
  allocations_.erase_if(all_addresses,
                        [&](os::AddressRange, const ResourcePtr& each) { return selects(*each); });
}

void Memory::bury(const ResourcePtr& resource, const Death& death) {
  if (!resource->is_live()) return;
  resource->death = death;
  // Another thread may have been given the address by now.
  if (resource->type < Resource::Type::block && allocation_at(resource->range.begin) == resource) {
    // A pool may keep its blocks through an unmap, and map the range again.
    const bool keeps_blocks = resource->type == Resource::Type::mapped;
    if (resource->has_blocks && !keeps_blocks) blocks.remove_all_in(resource->range);
    extents.remove(resource->range, keeps_blocks);
  }
  if (resource->graph_refs != 0) check_launches_for(resource);
}

void Memory::check_launches_for(ResourcePtr resource) {
  if (checked_for_.size() == checked_for_.capacity()) {
    std::erase_if(checked_for_, [](const ResourcePtr& each) { return each->graph_refs == 0; });
    checked_for_.reserve(2 * checked_for_.size());
  }
  checked_for_.push_back(std::move(resource));
  ++generation_;
  slow_path::set(slow_path::graph_names_freed, true);
}

void Memory::update_launch_checking() {
  while (!checked_for_.empty() && checked_for_.back()->graph_refs == 0) checked_for_.pop_back();
  slow_path::set(slow_path::graph_names_freed, !checked_for_.empty());
}

}  // namespace cuguard
