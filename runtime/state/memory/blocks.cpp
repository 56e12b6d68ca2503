#include "runtime/state/memory/blocks.hpp"

#include "runtime/state/memory/young_blocks.hpp"

namespace cuguard {

void Blocks::sort_in(os::AddressRange range) {
  if (range.end != 0) sorted_.assign(range, {range.end});
}

void Blocks::sort_all_in() {
  young_blocks.take_all([&](os::AddressRange range) { sort_in(range); });
}

void Blocks::add(os::AddressRange range) {
  if (young_blocks.try_add(range)) return;
  sort_in(young_blocks.evict(range.begin));
  if (!young_blocks.try_add(range)) sort_in(range);
}

ResourcePtr Blocks::remove(std::uintptr_t begin) {
  if (young_blocks.try_remove(begin)) return nullptr;
  ResourcePtr resource;
  sorted_.erase_if({begin, begin + 1}, [&](os::AddressRange range, Sorted& block) {
    if (range.begin == begin) resource = std::move(block.resource);
    return range.begin == begin;
  });
  return resource;
}

void Blocks::remove_all_in(os::AddressRange range) {
  sort_all_in();
  sorted_.erase_if(range, [](auto&&...) { return true; });
}

RangeMap<Blocks::Sorted>::Entry* Blocks::find_sorted(std::uintptr_t address) {
  if (auto* found = sorted_.find(address)) return found;
  sort_all_in();
  return sorted_.find(address);
}

bool Blocks::holds(std::uintptr_t address) {
  return young_blocks.has_block_beginning_at(address) || find_sorted(address) != nullptr;
}

ResourcePtr Blocks::find(std::uintptr_t address) {
  auto* found = find_sorted(address);
  if (found == nullptr) return nullptr;
  auto& [end, resource] = found->value;
  if (resource == nullptr) resource = make_resource(Resource::Type::block, {found->begin, end});
  return resource;
}

}  // namespace cuguard
