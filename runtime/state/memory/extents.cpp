#include "runtime/state/memory/extents.hpp"

#include <algorithm>

namespace cuguard {
namespace {

void inherit(Extent& heir, const Extent& freed) {
  heir.last_owners_stream = freed.last_owners_stream;
  for (FormerAccess access : freed.inherited) {
    access.range = {std::max(access.range.begin, heir.range.begin),
                    std::min(access.range.end, heir.range.end)};
    if (access.range.begin < access.range.end) heir.inherited.push_back(access);
  }
}

}  // namespace

[[gnu::noinline]] Extent* Extents::search(std::uintptr_t address) {
  const auto* found = by_range_.find(address);
  return found != nullptr ? found->value : nullptr;
}

Extent& Extents::insert(Extent extent) {
  if (unused_.empty()) unused_.push_back(&storage_.emplace_back());
  Extent& stored = *unused_.back() = std::move(extent);
  unused_.pop_back();
  by_range_.assign(stored.range, &stored);
  return stored;
}

void Extents::retire(Extent& extent) {
  unused_.push_back(&extent);
  extent = {};
}

Extent& Extents::add_allocation(const ResourcePtr& allocation) {
  remove(allocation->range, false);
  return insert({.range = allocation->range, .allocation = allocation});
}

[[gnu::noinline]] void Extents::add_block(os::AddressRange range) {
  Extent* extent = find(range.begin);
  if (extent == nullptr || extent->type != Extent::Type::freed_block ||
      extent->range.begin != range.begin || extent->range.end != range.end) {
    return carve_block(range);
  }
  extent->type = Extent::Type::live_block;
}

// The new block inherits from the freed ones that it overlaps, and what is left of those stays.
[[gnu::noinline]] void Extents::carve_block(os::AddressRange range) {
  Extent block{.range = range, .type = Extent::Type::live_block};
  std::vector<Extent> remainders;
  by_range_.erase_if(range, [&](os::AddressRange, Extent* older) {
    if (older->type == Extent::Type::freed_block) {
      inherit(block, *older);
      for (const os::AddressRange left :
           {os::AddressRange{older->range.begin, range.begin}, {range.end, older->range.end}}) {
        if (left.begin >= left.end) continue;
        inherit(remainders.emplace_back(
                    Extent{.range = left, .type = older->type, .freed = older->freed}),
                *older);
      }
    }
    retire(*older);
    return true;
  });
  for (Extent& remainder : remainders) insert(std::move(remainder));
  insert(std::move(block));
}

[[gnu::noinline]] void Extents::free_block(Extent& block, const CallSite& freed) {
  block.type = Extent::Type::freed_block;
  block.freed = freed;
  if (block.accesses.empty()) return;
  block.last_owners_stream = block.accesses.size() == 1 ? block.accesses[0].point.stream : 0;
  for (const Access& access : block.accesses)
    block.inherited.push_back({access, block.range, freed});
  block.accesses.clear();
}

void Extents::remove(os::AddressRange range, bool keeps_blocks) {
  by_range_.erase_if(range, [&](os::AddressRange, Extent* extent) {
    if (!keeps_blocks || extent->type != Extent::Type::live_block) return retire(*extent), true;
    *extent = {.range = extent->range, .type = extent->type};
    return false;
  });
}

}  // namespace cuguard
