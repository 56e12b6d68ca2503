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

void Memory::for_each_allocation(os::AddressRange range,
                                 absl::FunctionRef<void(const ResourcePtr&)> visit) {
  allocations_.for_each(range, visit);
}

void Memory::forget_allocations_of(CUcontext context) {
  allocations_.erase_if(all_addresses, [&](os::AddressRange, const ResourcePtr& each) {
    return each->context == context;
  });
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
  if (resource->names != 0) doubt(resource);
}

void Memory::doubt(ResourcePtr resource) {
  if (doubted_.size() == doubted_.capacity()) {
    std::erase_if(doubted_, [](const ResourcePtr& each) { return each->names == 0; });
    doubted_.reserve(2 * doubted_.size());
  }
  doubted_.push_back(std::move(resource));
  ++doubts_;
  slow_path::set(slow_path::graph_names_freed, true);
}

void Memory::drop_settled_doubts() {
  while (!doubted_.empty() && doubted_.back()->names == 0) doubted_.pop_back();
  slow_path::set(slow_path::graph_names_freed, !doubted_.empty());
}

}  // namespace cuguard
