#include "memory.hpp"

#include <map>
#include <tuple>

#include "api.hpp"
#include "stream.hpp"

namespace fake {
namespace {

auto& allocations = *new std::map<CUdeviceptr, Allocation>;
auto& heaps = *new std::map<std::tuple<Context*, CUdevice, MemoryKind>, std::shared_ptr<Heap>>;
auto& queued_frees = *new std::map<CUdeviceptr, QueueId>;

const std::shared_ptr<Heap>& heap_of_owner(const Allocation& of) {
  auto& heap = heaps[{of.context, of.device, of.kind}];
  if (!heap) heap = std::make_shared<Heap>(of.kind, of.device, false);
  return heap;
}

CUdeviceptr allocate_here(MemoryKind kind, std::size_t size, unsigned flags, CUdeviceptr base = 0) {
  Context& owner = context_for_unsafe_call().whole();
  return allocate({kind, size, owner.device, &owner, flags, base}).base;
}

void free_when_idle(Allocation& allocation) {
  forbid_as_unsafe();
  const CUdeviceptr base = allocation.base;
  if (allocation.context) wait_without_proof(*allocation.context);
  if (Allocation* left = allocation_holding(base)) release(*left);
}

Allocation& host_allocation(void* pointer) {
  Allocation& allocation = required(allocation_holding(address_of(pointer)));
  require(allocation.kind != MemoryKind::device);
  return allocation;
}

}  // namespace

Context& context_for_unsafe_call() {
  Context& context = current_context();
  context.require_no_fault();
  forbid_as_unsafe();
  return context;
}

Allocation& allocate(Allocation wanted) {
  require(wanted.size > 0);
  if (wanted.base == 0) {
    if (!wanted.heap) wanted.heap = heap_of_owner(wanted);
    wanted.base = wanted.heap->take(wanted.size);
  }
  if (wanted.kind == MemoryKind::managed) {
    constexpr std::size_t largest_page = 64 << 10;
    limited::add_memory(pointer_to(wanted.base), round_up(wanted.size, largest_page), wanted.flags);
  }
  wanted.id = next_id();
  return allocations[wanted.base] = wanted;
}

// A block whose free is still waiting in this queue is given out again at once.
Allocation& allocate_in_order(const Queue& queue, Allocation wanted) {
  for (const auto& [base, freed_in] : queued_frees) {
    const Allocation& freed = allocations.at(base);
    if (freed_in != queue.id || freed.heap != wanted.heap ||
        freed.heap->block_size(freed.size) != freed.heap->block_size(wanted.size)) {
      continue;
    }
    wanted.base = base;
    queued_frees.erase(wanted.base);
    break;
  }
  return allocate(std::move(wanted));
}

void release(Allocation& allocation) {
  const CUdeviceptr base = allocation.base;
  allocation.in_use = false;
  queued_frees.erase(base);
  if (allocation.reserved) return;
  if (allocation.kind == MemoryKind::managed) limited::remove_memory(pointer_to(base));
  if (allocation.heap) {
    allocation.heap->give_back(base, allocation.size);
  } else {
    unmap_for_device(base);
  }
  allocations.erase(base);
}

void free_in_order(Queue& queue, CUdeviceptr base) {
  Allocation* allocation = allocation_holding(base);
  if (!allocation) return;
  allocation->in_use = false;
  if (allocation->pool) queued_frees[base] = queue.id;
  queue.submit([base, id = allocation->id] {
    Allocation* left = allocation_holding(base);
    if (left && left->id == id && !left->in_use) release(*left);
    return true;
  });
}

void destroy_memory_of(Context& context) {
  for (auto next = allocations.begin(); next != allocations.end();) {
    Allocation& allocation = next++->second;
    if (allocation.context == &context) release(allocation);
  }
}

Allocation* allocation_holding(CUdeviceptr address, std::size_t size) {
  const auto found = range_holding(allocations, address);
  if (found == allocations.end()) return nullptr;
  const Allocation* last = &found->second;
  while (size > last->base + last->size - address) {
    const auto next = allocations.find(last->base + last->size);
    if (!last->physical || next == allocations.end() || !next->second.physical) return nullptr;
    last = &next->second;
  }
  return &found->second;
}

bool overlaps_allocation(CUdeviceptr address, std::size_t size) {
  const auto next = allocations.lower_bound(address);
  return allocation_holding(address) || (next != allocations.end() && next->first - address < size);
}

Allocation& freeable_allocation(CUdeviceptr base) {
  Allocation& allocation = required(allocation_holding(base));
  const bool of_host =
      allocation.kind == MemoryKind::pinned || allocation.kind == MemoryKind::registered;
  require(allocation.base == base && !allocation.physical && (allocation.pool || !of_host));
  require(allocation.in_use || allocation.reserved);
  return allocation;
}

void api::cuMemGetInfo_v2(size_t* free, size_t* total) {
  put_if_asked(free, free_device_memory(current_context().device));
  put_if_asked(total, device_memory);
}

void api::cuMemAlloc_v2(CUdeviceptr* out, size_t size) {
  require(out != nullptr);
  *out = allocate_here(MemoryKind::device, size, 0);
}

void api::cuMemAllocPitch_v2(CUdeviceptr* out, size_t* pitch, size_t width, size_t height,
                             unsigned) {
  required(pitch) = round_up(width, block_alignment);
  api::cuMemAlloc_v2(out, *pitch * height);
}

void api::cuMemAllocManaged(CUdeviceptr* out, size_t size, unsigned flags) {
  require(out && (flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST));
  *out = allocate_here(MemoryKind::managed, size, flags);
}

void api::cuMemFree_v2(CUdeviceptr base) {
  forbid_as_unsafe();
  if (this_thread().depth > 0) current_context();
  if (base != 0) free_when_idle(freeable_allocation(base));
}

void api::cuMemHostAlloc(void** out, size_t size, unsigned flags) {
  require(out != nullptr);
  *out = size == 0 ? nullptr : pointer_to(allocate_here(MemoryKind::pinned, size, flags));
}

void api::cuMemAllocHost_v2(void** out, size_t size) { api::cuMemHostAlloc(out, size, 0); }

void api::cuMemFreeHost(void* pointer) {
  if (!pointer) return;
  Allocation& allocation = host_allocation(pointer);
  require(allocation.kind == MemoryKind::pinned && allocation.base == address_of(pointer));
  free_when_idle(allocation);
}

void api::cuMemHostRegister_v2(void* pointer, size_t size, unsigned flags) {
  require(pointer != nullptr);
  const CUdeviceptr base = address_of(pointer);
  require(!overlaps_allocation(base, size), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  require(!mapping_holding(base));
  allocate_here(MemoryKind::registered, size, flags, base);
  map_for_device(base, {size, pointer, true});
}

void api::cuMemHostUnregister(void* pointer) {
  Allocation* allocation = allocation_holding(address_of(pointer));
  require(allocation && allocation->kind == MemoryKind::registered,
          CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  require(allocation->base == address_of(pointer));
  free_when_idle(*allocation);
}

void api::cuMemHostGetDevicePointer_v2(CUdeviceptr* out, void* pointer, unsigned flags) {
  require(flags == 0);
  host_allocation(pointer);
  required(out) = address_of(pointer);
}

void api::cuMemHostGetFlags(unsigned* out, void* pointer) {
  required(out) = host_allocation(pointer).flags | CU_MEMHOSTALLOC_DEVICEMAP;
}

}  // namespace fake
