// Every allocation that the driver knows.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "address_space.hpp"
#include "call.hpp"
#include "heap.hpp"

namespace fake {

struct Physical;
struct Queue;

struct Allocation {
  MemoryKind kind;
  std::size_t size;
  CUdevice device = 0;
  Context* context = nullptr;  // none owns the memory of pools, graphs and cuMemMap
  unsigned flags = 0;
  CUdeviceptr base = 0;
  CUmemoryPool pool = nullptr;
  std::shared_ptr<Heap> heap;          // none for registered memory and cuMemMap's
  std::shared_ptr<Physical> physical;  // what cuMemMap put here
  bool reserved = false;  // by a graph's node, which keeps the address when it is freed
  bool in_use = true;     // false from the call that frees it until it goes
  std::uint64_t id = 0;
  Lifeline lifeline;
};

// Takes the address from the allocation's heap, or its owner's, unless it has an address already.
Allocation& allocate(Allocation wanted);
// For memory that is ready to use once the queue's earlier work is done.
Allocation& allocate_in_order(const Queue& queue, Allocation wanted);
void release(Allocation& allocation);
void free_in_order(Queue& queue, CUdeviceptr base);
// Null unless the whole range lies in one allocation, or in adjacent mappings of cuMemMap.
Allocation* allocation_holding(CUdeviceptr address, std::size_t size = 1);
bool overlaps_allocation(CUdeviceptr address, std::size_t size);
// Throws unless the address is the start of device or managed memory.
Allocation& freeable_allocation(CUdeviceptr base);
// The context of a call that the capture modes forbid.
Context& context_for_unsafe_call();

// The reservation that a mapping of cuMemMap lies in, or else the allocation itself.
std::pair<CUdeviceptr, std::size_t> whole_range_of(const Allocation& allocation);

// What every synchronize does: each pool unmaps what it holds beyond its release threshold.
void trim_pools();

// The same copy, with each array replaced by the memory that holds it.
CUDA_MEMCPY3D without_arrays(CUDA_MEMCPY3D copy);

}  // namespace fake
