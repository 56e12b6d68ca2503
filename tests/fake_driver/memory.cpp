#include "memory.hpp"

#include <cstring>
#include <map>
#include <new>

#include "api.hpp"
#include "os/os.hpp"
#include "stream.hpp"

namespace fake {
namespace {

constexpr std::size_t device_alignment = 512;
constexpr std::size_t largest_from_heap = std::size_t{1} << 16;

auto& allocations = *new std::map<CUdeviceptr, Allocation>;
auto& bytes_in_use = *new std::map<CUdevice, std::size_t>;

bool is_from_heap(const Allocation& allocation) {
  return allocation.kind == MemoryKind::device && allocation.size <= largest_from_heap;
}

bool is_device_memory(CUdeviceptr address, std::size_t size) {
  const Allocation* allocation = allocation_holding(address, size);
  return allocation && allocation->kind == MemoryKind::device;
}

Context& context_for_unsafe_call() {
  Context& context = current_context();
  context.require_no_fault();
  forbid_as_unsafe();
  return context;
}

CUdeviceptr allocate_here(MemoryKind kind, std::size_t size, unsigned flags, CUdeviceptr base = 0) {
  Context& owner = context_for_unsafe_call().whole();
  return allocate({kind, size, owner.device, &owner, flags, nullptr, false, true, base}).base;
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

Allocation& allocate(Allocation wanted) {
  require(wanted.size > 0);
  require(wanted.size <= device_memory - bytes_in_use[wanted.device], CUDA_ERROR_OUT_OF_MEMORY);
  if (is_from_heap(wanted)) {
    wanted.base = address_of(operator new(wanted.size, std::align_val_t{device_alignment}));
  } else if (wanted.kind != MemoryKind::registered) {
    wanted.base = address_of(os::map_pages(wanted.size));
    require(wanted.base != 0, CUDA_ERROR_OUT_OF_MEMORY);
  }
  if (wanted.kind == MemoryKind::device) bytes_in_use[wanted.device] += wanted.size;
  if (wanted.kind == MemoryKind::managed) {
    limited::add_memory(pointer_to(wanted.base), wanted.size, wanted.flags);
  }
  wanted.id = next_id();
  return allocations[wanted.base] = wanted;
}

void release(Allocation& allocation) {
  allocation.in_use = false;
  if (allocation.reserved) return;
  void* pointer = pointer_to(allocation.base);
  if (allocation.kind == MemoryKind::device) bytes_in_use[allocation.device] -= allocation.size;
  if (allocation.kind == MemoryKind::managed) limited::remove_memory(pointer);
  if (is_from_heap(allocation)) {
    operator delete(pointer, std::align_val_t{device_alignment});
  } else if (allocation.kind != MemoryKind::registered) {
    os::unmap_pages(pointer, allocation.size);
  }
  allocations.erase(CUdeviceptr{allocation.base});
}

void free_in_order(Queue& queue, CUdeviceptr base) {
  Allocation* allocation = allocation_holding(base);
  if (!allocation) return;
  allocation->in_use = false;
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
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  Allocation& allocation = std::prev(after)->second;
  const std::size_t offset = address - allocation.base;
  return offset < allocation.size && size <= allocation.size - offset ? &allocation : nullptr;
}

Allocation& freeable_allocation(CUdeviceptr base) {
  Allocation& allocation = required(allocation_holding(base));
  const bool of_host =
      allocation.kind == MemoryKind::pinned || allocation.kind == MemoryKind::registered;
  require(allocation.base == base && (allocation.pool || !of_host));
  require(allocation.in_use || allocation.reserved);
  return allocation;
}

void device_read(void* buffer, CUdeviceptr from, std::size_t size) {
  if (size == 0) return;
  if (is_device_memory(from, size)) {
    std::memcpy(buffer, pointer_to(from), size);
  } else {
    require(os::read_memory(buffer, pointer_to(from), size), CUDA_ERROR_ILLEGAL_ADDRESS);
  }
}

void device_write(CUdeviceptr to, const void* buffer, std::size_t size) {
  if (size == 0) return;
  if (is_device_memory(to, size)) {
    std::memcpy(pointer_to(to), buffer, size);
  } else {
    require(os::write_memory(pointer_to(to), buffer, size), CUDA_ERROR_ILLEGAL_ADDRESS);
  }
}

void api::cuMemGetInfo_v2(size_t* free, size_t* total) {
  put_if_asked(free, device_memory - bytes_in_use[current_context().device]);
  put_if_asked(total, device_memory);
}

void api::cuMemAlloc_v2(CUdeviceptr* out, size_t size) {
  require(out != nullptr);
  *out = allocate_here(MemoryKind::device, size, 0);
}

void api::cuMemAllocPitch_v2(CUdeviceptr* out, size_t* pitch, size_t width, size_t height,
                             unsigned) {
  required(pitch) = (width + device_alignment - 1) / device_alignment * device_alignment;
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
  const auto next = allocations.lower_bound(base);
  require(!allocation_holding(base) && (next == allocations.end() || next->first - base >= size),
          CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  allocate_here(MemoryKind::registered, size, flags, base);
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
