// Physical allocations. Each cuMemCreate, cuMemRetainAllocationHandle and import needs a
// cuMemRelease of its own. After the last the handle is dead, though the driver keeps the object
// while it is mapped.
#include "runtime/checks/handles/lifetime.hpp"

#include <algorithm>
#include <map>

#include "runtime/state/registry/registry.hpp"

namespace cuguard::handles {
namespace {

struct PhysicalByAddress : std::map<CUdeviceptr, void*> {};

void note_reference(Call& call, void** handle) {
  const CallSite& created = call.site();
  Registry registry(Kind::physical, *handle);
  if (Record* record = registry.find_live(Kind::physical, *handle)) {
    ++record->as<PhysicalState>().references;
  } else {
    registry.add(Kind::physical, *handle, created);
  }
}

CUresult release_physical(Call& call) {
  void* handle = call.first<void*>(Role::physical);
  bool others_remain = false;
  if (const Registry registry(Kind::physical, handle);
      Record* record = registry.find_live(Kind::physical, handle)) {
    std::uint64_t& references = record->as<PhysicalState>().references;
    others_remain = references > 1;
    if (others_remain) --references;
  }
  return others_remain ? call.proceed() : destroy_handle(call, Kind::physical, handle);
}

// cuMemMap crashes on a dead handle, unless another mapping has kept the object.
std::optional<CUresult> refuse_to_map_freed(Call& call) {
  void* handle = call.first<void*>(Role::physical);
  std::optional<Refusal> refusal;
  if (const Registry registry(Kind::physical, handle);
      const Record* record = registry.find(Kind::physical, handle)) {
    if (record->life == Life::dead && is_certainly_gone(*record))
      refusal = refusal_of_dead(call, *record);
  }
  const auto maps_it = [&](const auto& mapping) { return mapping.second == handle; };
  if (refusal && std::ranges::any_of(*Locked<PhysicalByAddress>(), maps_it)) return std::nullopt;
  return refuse_if(call, refusal);
}

void note_mapping(Call& call, CUdeviceptr address) {
  Locked<PhysicalByAddress>()->insert_or_assign(address, call.first<void*>(Role::physical));
}

// The range is forgotten first, since another thread may map it again as soon as it is free.
CUresult unmap_physical(Call& call, CUdeviceptr address, std::size_t size) {
  PhysicalByAddress unmapped;
  {
    const Locked<PhysicalByAddress> mappings;
    auto next = mappings->lower_bound(address);
    while (next != mappings->end() && next->first - address < size)
      unmapped.insert(mappings->extract(next++));
  }
  const CUresult result = call.proceed();
  if (result != CUDA_SUCCESS) Locked<PhysicalByAddress>()->merge(unmapped);
  return result;
}

}  // namespace

void attend_to_physical_allocations(const Steps& steps) {
  steps.after<note_reference>(
      [](const EntryPoint& entry) { return entry.parameters.has(Role::physical_out); });
  steps.around<release_physical, cuMemRelease>();
  steps.before<refuse_to_map_freed, cuMemMap>();
  steps.after<note_mapping, cuMemMap>();
  steps.around<unmap_physical, cuMemUnmap>();
}

}  // namespace cuguard::handles
