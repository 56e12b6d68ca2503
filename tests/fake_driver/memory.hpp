// All memory that the device knows. Device memory is ordinary memory of the process.
#pragma once

#include <cstdint>

#include "call.hpp"

namespace fake {

struct Queue;

enum class MemoryKind { device, pinned, registered, managed };

struct Allocation {
  MemoryKind kind;
  std::size_t size;
  CUdevice device = 0;
  Context* context = nullptr;  // none owns the memory of pools and graphs
  unsigned flags = 0;
  CUmemoryPool pool = nullptr;
  bool reserved = false;  // by a graph's node, which keeps the address when it is freed
  bool in_use = true;     // false from the call that frees it until it goes
  CUdeviceptr base = 0;
  std::uint64_t id = 0;
};

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}
inline void* pointer_to(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

Allocation& allocate(Allocation wanted);
void release(Allocation& allocation);
void free_in_order(Queue& queue, CUdeviceptr base);

// Null unless one allocation holds the whole range.
Allocation* allocation_holding(CUdeviceptr address, std::size_t size = 1);
// Throws unless the address is the start of device or managed memory.
Allocation& freeable_allocation(CUdeviceptr base);

// The device's view of memory, which no protection hinders. They throw ILLEGAL_ADDRESS.
void device_read(void* buffer, CUdeviceptr from, std::size_t size);
void device_write(CUdeviceptr to, const void* buffer, std::size_t size);

}  // namespace fake
