// Stream-ordered allocation. A destroyed pool's heap lasts until its last block is freed.
#include <cstring>
#include <map>
#include <set>
#include <tuple>

#include "api.hpp"
#include "memory.hpp"
#include "pool.hpp"
#include "stream.hpp"

namespace fake {
namespace {

struct MemoryPool {
  CUmemPoolProps properties{};
  bool is_default = false;
  std::map<CUmemPool_attribute, cuuint64_t> attributes;
  std::shared_ptr<Heap> heap;
};

struct PoolsOfLocation {
  CUmemoryPool by_default = nullptr;
  CUmemoryPool current = nullptr;
};

auto& memory_pools = *new Pool<MemoryPool, CUmemoryPool>;
auto& live_pools = *new std::set<MemoryPool*>;
auto& location_pools = *new std::map<std::tuple<int, int, int>, PoolsOfLocation>;

MemoryPool& memory_pool(CUmemoryPool handle) {
  require(handle != nullptr);
  return crash_unless(memory_pools.find(handle));
}

PoolsOfLocation& pools_at(CUmemLocation location, CUmemAllocationType type) {
  PoolsOfLocation& pools = location_pools[{location.type, location.id, type}];
  if (!pools.by_default) {
    const CUmemPoolProps properties{.allocType = type, .location = location};
    api::cuMemPoolCreate(&pools.by_default, &properties);
    memory_pool(pools.by_default).is_default = true;
  }
  if (!pools.current) pools.current = pools.by_default;
  return pools;
}

PoolsOfLocation& pools_at(CUdevice device) {
  return pools_at({CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ALLOCATION_TYPE_PINNED);
}

Allocation allocation_with(const CUmemPoolProps& properties, std::size_t size) {
  const bool on_device = properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  Allocation wanted{on_device ? MemoryKind::device : MemoryKind::pinned, size,
                    on_device ? properties.location.id : 0};
  if (properties.allocType == CU_MEM_ALLOCATION_TYPE_MANAGED) {
    wanted.kind = MemoryKind::managed;
    wanted.flags = CU_MEM_ATTACH_GLOBAL;
  }
  return wanted;
}

std::size_t size_of(CUmemPool_attribute attribute) {
  return attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? sizeof(int) : sizeof(cuuint64_t);
}

}  // namespace

void trim_pools() {
  for (MemoryPool* pool : live_pools) {
    pool->heap->trim_to(pool->attributes[CU_MEMPOOL_ATTR_RELEASE_THRESHOLD]);
  }
}

Action allocation_action(const CUDA_MEM_ALLOC_NODE_PARAMS_v2& params) {
  Allocation& allocation = allocate(allocation_with(params.poolProps, params.bytesize));
  allocation.reserved = true;
  allocation.in_use = false;
  Action action{.params = {.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC}};
  action.params.alloc = {params.poolProps, nullptr, 0, params.bytesize, allocation.base};
  action.storage = std::shared_ptr<Allocation>(&allocation, [](Allocation* reservation) {
    reservation->reserved = false;
    if (!reservation->in_use) release(*reservation);
  });
  return action;
}

Action free_action(CUdeviceptr address) {
  freeable_allocation(address);
  Action action{.params = {.type = CU_GRAPH_NODE_TYPE_MEM_FREE}};
  action.params.free.dptr = address;
  return action;
}

void api::cuMemAllocFromPoolAsync(CUdeviceptr* out, size_t size, CUmemoryPool pool,
                                  CUstream handle) {
  Stream& stream = usable_stream(handle);
  const CUmemPoolProps& properties = memory_pool(pool).properties;
  required(out) = 0;
  if (size == 0) return;
  if (stream.capture) {
    const Action action = allocation_action({.poolProps = properties, .bytesize = size});
    capture_action(stream, action);
    *out = action.params.alloc.dptr;
  } else {
    forbid_as_unsafe();
    Allocation wanted = allocation_with(properties, size);
    wanted.pool = pool;
    wanted.heap = memory_pool(pool).heap;
    *out = allocate_in_order(*stream.queue, std::move(wanted)).base;
  }
}

void api::cuMemAllocAsync(CUdeviceptr* out, size_t size, CUstream handle) {
  CUmemoryPool pool = pools_at(stream_of(handle).context().device).current;
  api::cuMemAllocFromPoolAsync(out, size, pool, handle);
}

void api::cuMemFreeAsync(CUdeviceptr base, CUstream handle) {
  Stream& stream = usable_stream(handle);
  if (base == 0) return;
  if (stream.capture) {
    require(freeable_allocation(base).reserved);
  } else {
    forbid_as_unsafe();
  }
  submit(stream, free_action(base));
}

void api::cuMemPoolCreate(CUmemoryPool* out, const CUmemPoolProps* properties) {
  require(out && properties);
  const CUmemLocation& location = properties->location;
  if (location.type == CU_MEM_LOCATION_TYPE_DEVICE) require_device(location.id);
  MemoryPool& pool = memory_pools.create();
  pool.properties = *properties;
  const Allocation sample = allocation_with(*properties, 0);
  pool.heap = std::make_shared<Heap>(sample.kind, sample.device, true);
  live_pools.insert(&pool);
  *out = memory_pools.handle(pool);
}

void api::cuMemPoolDestroy(CUmemoryPool handle) {
  require(!memory_pool(handle).is_default);
  forbid_as_unsafe();
  for (auto& [location, pools] : location_pools) {
    if (pools.current == handle) pools.current = nullptr;
  }
  live_pools.erase(&memory_pool(handle));
  memory_pools.destroy(memory_pool(handle));
}

void api::cuMemPoolTrimTo(CUmemoryPool handle, size_t size) {
  memory_pool(handle).heap->trim_to(size);
}

void api::cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  require(value != nullptr);
  std::memcpy(&memory_pool(handle).attributes[attribute], value, size_of(attribute));
}

void api::cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* out) {
  require(out != nullptr);
  std::memcpy(out, &memory_pool(handle).attributes[attribute], size_of(attribute));
}

void api::cuMemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc*, size_t) {
  memory_pool(handle);
}

void api::cuMemPoolGetAccess(CUmemAccess_flags* out, CUmemoryPool handle, CUmemLocation*) {
  memory_pool(handle);
  required(out) = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
}

void api::cuDeviceGetDefaultMemPool(CUmemoryPool* out, CUdevice device) {
  required(out) = pools_at(device).by_default;
}

void api::cuDeviceGetMemPool(CUmemoryPool* out, CUdevice device) {
  required(out) = pools_at(device).current;
}

void api::cuDeviceSetMemPool(CUdevice device, CUmemoryPool handle) {
  pools_at(device).current = memory_pools.handle(memory_pool(handle));
}

void api::cuMemGetDefaultMemPool(CUmemoryPool* out, CUmemLocation* at, CUmemAllocationType type) {
  required(out) = pools_at(required(at), type).by_default;
}

void api::cuMemGetMemPool(CUmemoryPool* out, CUmemLocation* at, CUmemAllocationType type) {
  required(out) = pools_at(required(at), type).current;
}

void api::cuMemSetMemPool(CUmemLocation* at, CUmemAllocationType type, CUmemoryPool handle) {
  pools_at(required(at), type).current = memory_pools.handle(memory_pool(handle));
}

}  // namespace fake
