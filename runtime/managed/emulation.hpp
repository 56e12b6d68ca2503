// The answers of a limited device, for a device and memory that only emulate one.
#pragma once

#include <optional>

#include "runtime/calls/call.hpp"

namespace cuguard {
namespace managed {

struct Allocation;
std::optional<Allocation> allocation_at(std::uintptr_t address);
std::optional<Allocation> emulated_allocation_at(std::uintptr_t address);

}  // namespace managed

namespace handlers {

CUresult get_device_attribute(Call& call, int* value, CUdevice_attribute attribute);
CUresult get_pointer_attribute(Call& call, void* value, CUpointer_attribute attribute,
                               CUdeviceptr address);
CUresult get_pointer_attributes(Call& call, unsigned count, CUpointer_attribute* attributes,
                                void** values, CUdeviceptr address);
CUresult get_address_range(Call& call, CUdeviceptr* begin, std::size_t* size, CUdeviceptr address);
// For calls that take pinned host memory, which emulated memory must not pass for.
CUresult require_host_memory(Call& call, void* address);

CUresult prefetch(Call& call, CUdeviceptr address);
CUresult advise_device(Call& call, CUdeviceptr address, std::size_t size, CUmem_advise advice,
                       CUdevice device);
CUresult advise_location(Call& call, CUdeviceptr address, std::size_t size, CUmem_advise advice,
                         CUmemLocation location);
CUresult get_range_attribute(Call& call, void* value, std::size_t value_size,
                             CUmem_range_attribute attribute, CUdeviceptr address);
CUresult get_range_attributes(Call& call, void** values, std::size_t* value_sizes,
                              CUmem_range_attribute* attributes, std::size_t count,
                              CUdeviceptr address);

CUresult create_pool(Call& call, CUmemoryPool* pool, const CUmemPoolProps* properties);
CUresult get_pool(Call& call, CUmemoryPool* pool, CUmemLocation* location,
                  CUmemAllocationType type);

}  // namespace handlers
}  // namespace cuguard
