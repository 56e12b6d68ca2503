// The addresses that the driver gives out, and the device's page table. The device reaches whatever
// is mapped, whether or not an allocation lies there.
#pragma once

#include <cstddef>

#include "cuda_abi.hpp"

namespace fake {

constexpr std::size_t granularity = std::size_t{2} << 20;

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}
inline void* pointer_to(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

// The size is a multiple of the granularity. The hint is honoured if its range is free.
CUdeviceptr reserve_addresses(std::size_t size, std::size_t alignment = 0, CUdeviceptr hint = 0);
void free_addresses(CUdeviceptr base, std::size_t size);
bool is_driver_address(CUdeviceptr address);  // reserved or not

struct Mapping {
  std::size_t size;
  void* pages;
  bool host_may_protect = false;
  CUmemAccess_flags access = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
};

void map_for_device(CUdeviceptr base, const Mapping& mapping);
void unmap_for_device(CUdeviceptr base);
Mapping* mapping_holding(CUdeviceptr address);

// The host's protection does not hinder these. They throw ILLEGAL_ADDRESS.
void device_read(void* buffer, CUdeviceptr from, std::size_t size);
void device_write(CUdeviceptr to, const void* buffer, std::size_t size);

// The count behind cuMemGetInfo. Taking more than is left throws OUT_OF_MEMORY.
std::size_t free_device_memory(CUdevice device);
void take_device_memory(CUdevice device, std::size_t size);
void return_device_memory(CUdevice device, std::size_t size);

}  // namespace fake
