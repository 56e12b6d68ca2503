#include "runtime/state/memory/blocks.hpp"

#include <utility>

#include "runtime/state/registry/dead_filter.hpp"

namespace cuguard {

Blocks::Slot& Blocks::slot_of(std::uintptr_t begin) {
  return unsorted_[(hash_address(reinterpret_cast<void*>(begin)) >> 32) % unsorted_.size()];
}

[[gnu::noinline]] void Blocks::sort_in(Slot& slot) {
  const os::AddressRange range = std::exchange(slot.range, {});
  if (range.end != 0) sorted_.assign(range, {range.end});
}

void Blocks::sort_all_in() {
  for (Slot* slot : listed_) {
    sort_in(*slot);
    slot->is_listed = false;
  }
  listed_.clear();
}

void Blocks::add(os::AddressRange range) {
  Slot& slot = slot_of(range.begin);
  if (slot.range.end != 0) sort_in(slot);
  if (!std::exchange(slot.is_listed, true)) listed_.push_back(&slot);
  slot.range = range;
}

ResourcePtr Blocks::remove(std::uintptr_t begin) {
  if (Slot& slot = slot_of(begin); slot.range.begin == begin) {
    slot.range = {};
    return nullptr;
  }
  return remove_sorted(begin);
}

[[gnu::noinline]] ResourcePtr Blocks::remove_sorted(std::uintptr_t begin) {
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
  return slot_of(address).range.contains(address) || find_sorted(address) != nullptr;
}

ResourcePtr Blocks::find(std::uintptr_t address) {
  auto* found = find_sorted(address);
  if (found == nullptr) return nullptr;
  auto& [end, resource] = found->value;
  if (resource == nullptr) resource = make_resource(Resource::Type::block, {found->begin, end});
  return resource;
}

}  // namespace cuguard
