// The answers of a limited device, for a device and memory that only emulate one.
#include "runtime/checks/managed/parts.hpp"

#include "runtime/base/settings.hpp"
#include "runtime/driver/own_calls.hpp"

namespace cuguard::managed {
namespace {

// The driver has answered for pinned host memory; these are the answers that differ.
void correct(void* value, CUpointer_attribute attribute, const Allocation& allocation) {
  if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
    *static_cast<unsigned*>(value) = CU_MEMORYTYPE_DEVICE;
  } else if (attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED) {
    // Callers pass a bool or an int. The driver has just zeroed it, so the first byte suits both.
    *static_cast<bool*>(value) = true;
  } else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE) {
    *static_cast<std::size_t*>(value) = allocation.size;
  }
}

// A limited device refuses to prefetch, or to be named in advice. Both are only hints, so healing
// drops them. `device` is the one that the hint names.
CUresult drop_refused_hint(CUresult result, CUdeviceptr address, CUdevice device) {
  const bool drops =
      result == CUDA_ERROR_INVALID_DEVICE && settings().managed_fault == ManagedFault::heal &&
      allocation_at(address) &&
      (device == CU_DEVICE_CPU || DRIVER(cuDeviceGet)(&device, device) == CUDA_SUCCESS);
  return drops ? CUDA_SUCCESS : result;
}

CUdevice device_at(CUmemLocation location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : CU_DEVICE_CPU;
}

CUresult advise(Call& call, CUdeviceptr address, std::size_t size, CUmem_advise advice,
                bool names_gpu) {
  if (!emulated_allocation_at(address)) return call.proceed();
  const Locked<DeviceModel> model;
  Allocation* allocation = model->find(address);
  if (allocation == nullptr || size == 0 || size > allocation->size ||
      address - allocation->begin > allocation->size - size) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  switch (advice) {
    case CU_MEM_ADVISE_SET_READ_MOSTLY:
    case CU_MEM_ADVISE_UNSET_READ_MOSTLY:
      allocation->read_mostly = advice == CU_MEM_ADVISE_SET_READ_MOSTLY;
      return CUDA_SUCCESS;
    case CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION:
      allocation->prefers_host = false;
      return CUDA_SUCCESS;
    case CU_MEM_ADVISE_SET_PREFERRED_LOCATION:
      if (names_gpu) return CUDA_ERROR_INVALID_DEVICE;
      allocation->prefers_host = true;
      return CUDA_SUCCESS;
    case CU_MEM_ADVISE_SET_ACCESSED_BY:
    case CU_MEM_ADVISE_UNSET_ACCESSED_BY:
      if (names_gpu) return CUDA_ERROR_INVALID_DEVICE;
      allocation->accessed_by_host = advice == CU_MEM_ADVISE_SET_ACCESSED_BY;
      return CUDA_SUCCESS;
  }
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult describe_range(void* value, std::size_t value_size, CUmem_range_attribute attribute,
                        const Allocation& allocation) {
  if (value == nullptr || value_size == 0 || value_size % sizeof(int) != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const std::span answers(static_cast<int*>(value), value_size / sizeof(int));
  std::ranges::fill(answers, CU_DEVICE_INVALID);
  if (attribute == CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY) {
    answers[0] = allocation.read_mostly ? 1 : 0;
  } else if (attribute == CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE) {
    answers[0] = allocation.prefers_host ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_INVALID;
  } else if (attribute == CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE) {
    answers[0] = CU_MEM_LOCATION_TYPE_INVALID;
  } else if ((attribute == CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION && allocation.prefers_host) ||
             (attribute == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY && allocation.accessed_by_host)) {
    answers[0] = CU_DEVICE_CPU;
  }
  return CUDA_SUCCESS;
}

// A pool of managed memory needs concurrent access.
CUresult refuse_managed_pool(Call& call, CUmemAllocationType type) {
  return type == CU_MEM_ALLOCATION_TYPE_MANAGED ? CUDA_ERROR_NOT_SUPPORTED : call.proceed();
}

void get_device_attribute(Call&, int* value, CUdevice_attribute attribute) {
  const bool needs_concurrency =
      attribute == CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS ||
      attribute == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS ||
      attribute == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES ||
      attribute == CU_DEVICE_ATTRIBUTE_DIRECT_MANAGED_MEM_ACCESS_FROM_HOST;
  if (needs_concurrency && settings().emulate_limited_managed) *value = 0;
}

void get_pointer_attributes(Call&, unsigned count, CUpointer_attribute* attributes, void** values,
                            CUdeviceptr address) {
  const std::optional<Allocation> allocation = emulated_allocation_at(address);
  for (unsigned index = 0; allocation && index < count; ++index) {
    correct(values[index], attributes[index], *allocation);
  }
}

void get_pointer_attribute(Call& call, void* value, CUpointer_attribute attribute,
                           CUdeviceptr address) {
  get_pointer_attributes(call, 1, &attribute, &value, address);
}

CUresult get_address_range(Call& call, CUdeviceptr* begin, std::size_t* size, CUdeviceptr address) {
  const std::optional<Allocation> allocation = emulated_allocation_at(address);
  if (!allocation) return call.proceed();
  if (begin != nullptr) *begin = allocation->begin;
  if (size != nullptr) *size = allocation->size;
  return CUDA_SUCCESS;
}

// Emulated memory must not pass for the pinned memory that it is made of.
CUresult require_host_memory(Call& call, void* address) {
  const bool is_emulated =
      emulated_allocation_at(reinterpret_cast<std::uintptr_t>(address)).has_value();
  return is_emulated ? CUDA_ERROR_INVALID_VALUE : call.proceed();
}

CUresult prefetch(Call& call, CUdeviceptr address) {
  const bool is_first_abi = call.entry.parameters.count == 4;
  const CUdevice device =
      is_first_abi ? call.argument<CUdevice>(2) : device_at(call.argument<CUmemLocation>(2));
  const CUresult result =
      emulated_allocation_at(address) ? CUDA_ERROR_INVALID_DEVICE : call.proceed();
  return drop_refused_hint(result, address, device);
}

CUresult advise_device(Call& call, CUdeviceptr address, std::size_t size, CUmem_advise advice,
                       CUdevice device) {
  const CUresult result = advise(call, address, size, advice, device != CU_DEVICE_CPU);
  return drop_refused_hint(result, address, device);
}

CUresult advise_location(Call& call, CUdeviceptr address, std::size_t size, CUmem_advise advice,
                         CUmemLocation location) {
  return advise_device(call, address, size, advice, device_at(location));
}

CUresult get_range_attributes(Call& call, void** values, std::size_t* value_sizes,
                              CUmem_range_attribute* attributes, std::size_t count,
                              CUdeviceptr address) {
  const std::optional<Allocation> allocation = emulated_allocation_at(address);
  if (!allocation) return call.proceed();
  CUresult result = CUDA_SUCCESS;
  for (std::size_t index = 0; index < count && result == CUDA_SUCCESS; ++index) {
    result = describe_range(values[index], value_sizes[index], attributes[index], *allocation);
  }
  return result;
}

CUresult get_range_attribute(Call& call, void* value, std::size_t value_size,
                             CUmem_range_attribute attribute, CUdeviceptr address) {
  return get_range_attributes(call, &value, &value_size, &attribute, 1, address);
}

CUresult create_pool(Call& call, CUmemoryPool*, const CUmemPoolProps* properties) {
  return properties != nullptr ? refuse_managed_pool(call, properties->allocType) : call.proceed();
}

CUresult get_pool(Call& call, CUmemoryPool*, CUmemLocation*, CUmemAllocationType type) {
  return refuse_managed_pool(call, type);
}

}  // namespace

void attend_to_queries(const Steps& steps) {
  using namespace slow_path;
  // What the host has been told must stay true after tracking has stopped.
  const Steps for_good = steps.when(emulating | tracking_stopped);
  for_good.after<get_device_attribute, cuDeviceGetAttribute>();
  for_good.after<get_pointer_attribute, cuPointerGetAttribute>();
  for_good.after<get_pointer_attributes, cuPointerGetAttributes>();
  for_good.around<get_address_range, cuMemGetAddressRange_v2>();
  steps.when(emulating).around<require_host_memory, cuMemFreeHost, cuMemHostUnregister>();
  steps.when(emulating).around<get_range_attribute, cuMemRangeGetAttribute>();
  steps.when(emulating).around<get_range_attributes, cuMemRangeGetAttributes>();
  steps.when(emulating).around<create_pool, cuMemPoolCreate>();
  steps.when(emulating).around<get_pool, cuMemGetDefaultMemPool, cuMemGetMemPool>();
  steps.when(emulating | healing).around<prefetch, cuMemPrefetchAsync, cuMemPrefetchAsync_v2>();
  steps.when(emulating | healing).around<advise_device, cuMemAdvise>();
  steps.when(emulating | healing).around<advise_location, cuMemAdvise_v2>();
}

}  // namespace cuguard::managed
