// Follows the calls that allocate and free.
#include <absl/container/inlined_vector.h>
#include <bit>

#include "runtime/driver/own_calls.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/captures.hpp"
#include "runtime/state/memory/memory.hpp"
#include "runtime/state/memory/pools.hpp"

namespace cuguard {
namespace {

using Type = Resource::Type;

void note_allocation(Call& call, Type type, std::uintptr_t begin, std::size_t size) {
  if (begin == 0 || size == 0) return;
  CUcontext context = type < Type::pool ? driver::current_context() : nullptr;
  const CallSite& created = call.site();
  Locked<Memory>()->add_allocation(type, {begin, begin + size}, context, created);
  has_new_allocation = true;
}

template <Type type, class Address>
void note_allocated(Call& call, Address* begin, std::size_t size) {
  note_allocation(call, type, std::bit_cast<std::uintptr_t>(*begin), size);
}

// Reading another device's registers can have effects, so those are left alone.
void note_registered(Call& call, void* begin, std::size_t size, unsigned flags) {
  if ((flags & CU_MEMHOSTREGISTER_IOMEMORY) != 0) return;
  note_allocation(call, Type::registered, reinterpret_cast<std::uintptr_t>(begin), size);
}

void note_mapped(Call& call, CUdeviceptr begin, std::size_t size) {
  note_allocation(call, Type::mapped, begin, size);
}

void note_pitched(Call& call, CUdeviceptr* begin, std::size_t* pitch, std::size_t,
                  std::size_t height) {
  note_allocation(call, Type::device, *begin, *pitch * height);
}

// What a capture allocates belongs to its graph, which makes it anew at each launch.
void note_allocated_in_stream(Call& call, CUdeviceptr* begin, std::size_t size) {
  if (is_captured(call.stream())) return;
  note_allocation(call, Type::pool, *begin, size);
}

// The allocations are looked up first: once freed, their addresses may go to another thread.
CUresult proceed_to_free(Call& call, os::AddressRange range) {
  absl::InlinedVector<ResourcePtr, 1> freed;
  Locked<Memory>()->for_each_allocation(range, [&](const ResourcePtr& each) {
    if (each->is_live() && range.contains(each->range.begin)) freed.push_back(each);
  });
  const CUresult result = call.proceed();
  if (result != CUDA_SUCCESS || freed.empty()) return result;
  const Death death = death_by(call);
  const Locked<Memory> memory;
  for (const ResourcePtr& each : freed) memory->bury(each, death);
  return result;
}

CUresult note_free(Call& call) {
  return proceed_to_free(call, {freed_address(call), freed_address(call) + 1});
}

CUresult note_unmap(Call& call, CUdeviceptr begin, std::size_t size) {
  return proceed_to_free(call, {begin, begin + size});
}

// The pool's addresses may now be reissued unseen.
void note_pool_destroyed(Call&) {
  Locked<Memory>()->forget_allocations(
      [](const Resource& each) { return each.type == Type::pool && !each.is_live(); });
}

// What is allocated in a green context belongs to its primary context, and outlives it.
void end_with_context(Call& call, const ContextEnd& end) {
  if (!slow_path::is_on(slow_path::checking_memory)) return;
  const Death death = death_by(call, "with its context");
  const Locked<Memory> memory;
  if (!end.is_certain || end.is_green) {
    return memory->forget_allocations(
        [&](const Resource& each) { return each.context == end.context; });
  }
  memory->for_each_allocation(all_addresses, [&](const ResourcePtr& each) {
    if (each->context == end.context) memory->bury(each, death);
  });
}

}  // namespace

bool frees_allocation(const EntryPoint& entry) {
  return is_entry_of<cuMemFree_v2, cuMemFreeAsync, cuMemFreeHost, cuMemHostUnregister>(entry);
}

void track_allocations(const Steps& all_steps) {
  const Steps steps = all_steps.when(slow_path::checking_memory);
  steps.after<note_allocated<Type::device, CUdeviceptr>, cuMemAlloc_v2>();
  steps.after<note_pitched, cuMemAllocPitch_v2>();
  steps.after<note_allocated<Type::managed, CUdeviceptr>, cuMemAllocManaged>();
  steps.after<note_allocated<Type::pinned, void*>, cuMemAllocHost_v2, cuMemHostAlloc>();
  steps.after<note_registered, cuMemHostRegister, cuMemHostRegister_v2>();
  steps.after<note_mapped, cuMemMap>();
  steps.after<note_allocated_in_stream, cuMemAllocAsync, cuMemAllocFromPoolAsync>();
  steps.around<note_free>(frees_allocation);
  steps.around<note_unmap, cuMemUnmap>();
  steps.after<note_pool_destroyed, cuMemPoolDestroy>();
  context_ended.subscribe(end_with_context);
}

}  // namespace cuguard
