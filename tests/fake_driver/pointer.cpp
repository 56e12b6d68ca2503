// Questions about an address, and the calls that concern only managed memory.
#include <algorithm>

#include "api.hpp"
#include "memory.hpp"
#include "settings.hpp"
#include "stream.hpp"

namespace fake {
namespace {

template <class T>
void answer(void* out, T value) {
  required(static_cast<T*>(out)) = value;
}

// An address that the driver does not know is described by an empty allocation.
void describe(void* out, CUpointer_attribute attribute, const Allocation& of, CUdeviceptr address) {
  const bool known = of.size > 0;
  const bool on_host = of.kind == MemoryKind::pinned || of.kind == MemoryKind::registered;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return answer(out, of.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return answer<unsigned>(out, !known    ? 0
                                   : on_host ? CU_MEMORYTYPE_HOST
                                             : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return answer(out, known ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return answer(out, known && of.kind == MemoryKind::device ? 0 : address);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      return answer(out, of.id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return answer<unsigned>(out, of.kind == MemoryKind::managed);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return answer<bool>(out, of.kind == MemoryKind::managed);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return answer<int>(out, known ? of.device : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return answer(out, whole_range_of(of).first);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return answer(out, of.base);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return answer(out, whole_range_of(of).second);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return answer(out, of.size);
    case CU_POINTER_ATTRIBUTE_MAPPED:
      return answer(out, known);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
      return answer<unsigned>(out, known ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE : 0);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return answer(out, of.pool);
    default:
      fail(CUDA_ERROR_INVALID_VALUE);
  }
}

Allocation& managed_allocation(CUdeviceptr address, std::size_t size) {
  Allocation& allocation = required(allocation_holding(address, size));
  require(allocation.kind == MemoryKind::managed);
  return allocation;
}

void require_concurrent_access(CUdevice device) {
  require_device(device);
  require(!settings().limited[device], CUDA_ERROR_INVALID_DEVICE);
}

CUdevice device_at(CUmemLocation location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : CU_DEVICE_CPU;
}

}  // namespace

void api::cuPointerGetAttribute(void* out, CUpointer_attribute attribute, CUdeviceptr address) {
  const Allocation& allocation = required(allocation_holding(address));
  require(attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || allocation.kind != MemoryKind::device);
  describe(out, attribute, allocation, address);
}

void api::cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** out,
                                 CUdeviceptr address) {
  require(count > 0 && attributes && out);
  const Allocation* allocation = allocation_holding(address);
  for (unsigned index = 0; index < count; ++index) {
    describe(out[index], attributes[index], allocation ? *allocation : Allocation{}, address);
  }
}

void api::cuMemGetAddressRange_v2(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  const Allocation& allocation = required(allocation_holding(address), CUDA_ERROR_NOT_FOUND);
  put_if_asked(base, allocation.base);
  put_if_asked(size, allocation.size);
}

void api::cuStreamAttachMemAsync(CUstream handle, CUdeviceptr base, size_t size, unsigned flags) {
  const Queue& queue = uncaptured_queue(handle);
  const Allocation& allocation = managed_allocation(base, size);
  require(allocation.base == base && (size == 0 || size == allocation.size));
  require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST ||
          (flags == CU_MEM_ATTACH_SINGLE && !stream_of(handle).is_legacy()));
  limited::attach(pointer_to(base), flags, queue.id, queue.history);
}

void api::cuMemPrefetchAsync(CUdeviceptr address, size_t size, CUdevice to, CUstream handle) {
  const Queue& queue = uncaptured_queue(handle);
  managed_allocation(address, size);
  require_concurrent_access(queue.context.device);
  if (to != CU_DEVICE_CPU) require_concurrent_access(to);
}

void api::cuMemPrefetchAsync_v2(CUdeviceptr address, size_t size, CUmemLocation to, unsigned flags,
                                CUstream handle) {
  require(flags == 0);
  api::cuMemPrefetchAsync(address, size, device_at(to), handle);
}

void api::cuMemAdvise(CUdeviceptr address, size_t size, CUmem_advise advice, CUdevice device) {
  managed_allocation(address, size);
  const bool names_device = advice == CU_MEM_ADVISE_SET_PREFERRED_LOCATION ||
                            advice == CU_MEM_ADVISE_SET_ACCESSED_BY ||
                            advice == CU_MEM_ADVISE_UNSET_ACCESSED_BY;
  if (names_device && device != CU_DEVICE_CPU) require_concurrent_access(device);
}

void api::cuMemAdvise_v2(CUdeviceptr address, size_t size, CUmem_advise advice, CUmemLocation at) {
  api::cuMemAdvise(address, size, advice, device_at(at));
}

}  // namespace fake
