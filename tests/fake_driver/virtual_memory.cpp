// Reserved addresses, physical memory, and the mappings between them. Only the device sees these
// mappings, and none of the calls waits for queued work.
#include <bit>
#include <map>

#include "api.hpp"
#include "context.hpp"
#include "memory.hpp"
#include "os/os.hpp"
#include "pool.hpp"

namespace fake {

// It lasts while the program holds a reference, or it is mapped.
struct Physical : std::enable_shared_from_this<Physical> {
  CUmemAllocationProp properties{};
  std::size_t size = 0;
  void* pages = nullptr;
  unsigned references = 1;
  std::shared_ptr<Physical> while_referenced;
};

namespace {

struct Reservation {
  std::size_t size;
};

auto& physical_pool = *new Pool<Physical, void*>;
auto& reservations = *new std::map<CUdeviceptr, Reservation>;

void require_granular(std::size_t size) { require(size > 0 && size % granularity == 0); }

CUdevice device_of(const CUmemLocation& location) {
  require(location.type == CU_MEM_LOCATION_TYPE_DEVICE, CUDA_ERROR_NOT_SUPPORTED);
  require_device(location.id);
  return location.id;
}

Physical& physical_of(CUmemGenericAllocationHandle handle) {
  return required(physical_pool.find(pointer_to(handle)));
}

void destroy_physical(Physical* physical) {
  if (physical->pages) os::release_pages(physical->pages, physical->size);
  return_device_memory(physical->properties.location.id, physical->size);
  physical_pool.destroy(*physical);
}

Allocation& mapped_allocation(CUdeviceptr address) {
  Allocation& allocation = required(allocation_holding(address));
  require(allocation.physical != nullptr);
  return allocation;
}

// Throws unless the range is reserved, and cuts no mapping in two.
std::vector<Allocation*> mappings_in(CUdeviceptr base, std::size_t size) {
  require_granular(size);
  require(base % granularity == 0);
  std::vector<Allocation*> mappings;
  for (CUdeviceptr at = base; at - base < size; at += granularity) {
    require(range_holding(reservations, at) != reservations.end());
    Allocation* mapping = allocation_holding(at);
    if (!mapping) continue;
    require(mapping->base >= base && mapping->base + mapping->size <= base + size);
    if (mapping->base == at) mappings.push_back(mapping);
  }
  return mappings;
}

}  // namespace

std::pair<CUdeviceptr, std::size_t> whole_range_of(const Allocation& allocation) {
  if (!allocation.physical) return {allocation.base, allocation.size};
  const auto& [base, reservation] = *range_holding(reservations, allocation.base);
  return {base, reservation.size};
}

void api::cuMemGetAllocationGranularity(size_t* out, const CUmemAllocationProp* properties,
                                        CUmemAllocationGranularity_flags) {
  device_of(required(properties).location);
  required(out) = granularity;
}

void api::cuMemAddressReserve(CUdeviceptr* out, size_t size, size_t alignment, CUdeviceptr hint,
                              unsigned long long flags) {
  require_granular(size);
  require(out && flags == 0 && hint % granularity == 0);
  require(alignment == 0 || std::has_single_bit(alignment));
  *out = reserve_addresses(size, alignment, hint);
  reservations[*out] = {size};
}

void api::cuMemAddressFree(CUdeviceptr base, size_t size) {
  const auto found = reservations.find(base);
  require(found != reservations.end() && found->second.size == size);
  require(!overlaps_allocation(base, size));
  reservations.erase(found);
  free_addresses(base, size);
}

void api::cuMemCreate(CUmemGenericAllocationHandle* out, size_t size,
                      const CUmemAllocationProp* properties, unsigned long long flags) {
  require_granular(size);
  require(out && flags == 0 && required(properties).type == CU_MEM_ALLOCATION_TYPE_PINNED);
  take_device_memory(device_of(properties->location), size);
  const std::shared_ptr<Physical> physical(&physical_pool.create(), destroy_physical);
  physical->properties = *properties;
  physical->size = size;
  physical->pages = os::reserve_pages(size);
  require(physical->pages && os::commit_pages(physical->pages, size), CUDA_ERROR_OUT_OF_MEMORY);
  physical->while_referenced = physical;
  *out = address_of(physical.get());
}

void api::cuMemRelease(CUmemGenericAllocationHandle handle) {
  Physical& physical = physical_of(handle);
  require(physical.references > 0);
  const auto until_return = physical.while_referenced;
  if (--physical.references == 0) physical.while_referenced = nullptr;
}

void api::cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* out, void* address) {
  const auto& physical = mapped_allocation(address_of(address)).physical;
  required(out) = address_of(physical.get());
  ++physical->references;
  physical->while_referenced = physical;
}

void api::cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* out,
                                                 CUmemGenericAllocationHandle handle) {
  required(out) = physical_of(handle).properties;
}

void api::cuMemMap(CUdeviceptr base, size_t size, size_t offset,
                   CUmemGenericAllocationHandle handle, unsigned long long flags) {
  require(handle != 0);
  Physical& physical = crash_unless(physical_pool.find(pointer_to(handle)));
  require(flags == 0 && mappings_in(base, size).empty());
  require(offset == 0 && size == physical.size, CUDA_ERROR_NOT_SUPPORTED);
  allocate({.kind = MemoryKind::device,
            .size = size,
            .device = physical.properties.location.id,
            .base = base,
            .physical = physical.shared_from_this()});
  map_for_device(base, {size, physical.pages, false, CU_MEM_ACCESS_FLAGS_PROT_NONE});
}

void api::cuMemUnmap(CUdeviceptr base, size_t size) {
  for (Allocation* mapping : mappings_in(base, size)) release(*mapping);
}

void api::cuMemSetAccess(CUdeviceptr base, size_t size, const CUmemAccessDesc* access,
                         size_t count) {
  require(access && count > 0 && allocation_holding(base, size));
  for (std::size_t index = 0; index < count; ++index) device_of(access[index].location);
  for (const Allocation* mapping : mappings_in(base, size)) {
    mapping_holding(mapping->base)->access = access[count - 1].flags;
  }
}

void api::cuMemGetAccess(unsigned long long* out, const CUmemLocation* location,
                         CUdeviceptr address) {
  device_of(required(location));
  required(out) = mapping_holding(mapped_allocation(address).base)->access;
}

}  // namespace fake
