#include "runtime/checks/managed/managed.hpp"

#include <system_error>

#include "runtime/base/os/pages.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/checks/managed/faults.hpp"
#include "runtime/checks/managed/parts.hpp"
#include "runtime/driver/own_calls.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/contexts.hpp"
#include "runtime/state/order/streams.hpp"

namespace cuguard::managed {
namespace {

CUresult map_emulated(Allocation& allocation) {
  const std::size_t page = os::page_size();
  if (allocation.size > SIZE_MAX - page) return CUDA_ERROR_OUT_OF_MEMORY;
  allocation.mapped_size = (allocation.size + page - 1) / page * page;
  allocation.begin = os::map_pages(allocation.mapped_size);
  if (allocation.begin == 0) return CUDA_ERROR_OUT_OF_MEMORY;

  void* pages = reinterpret_cast<void*>(allocation.begin);
  constexpr unsigned flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
  CUresult result = DRIVER(cuMemHostRegister_v2)(pages, allocation.mapped_size, flags);
  CUdeviceptr on_device = 0;
  if (result == CUDA_SUCCESS &&
      DRIVER(cuMemHostGetDevicePointer_v2)(&on_device, pages, 0U) == CUDA_SUCCESS &&
      on_device != allocation.begin) {
    // Managed memory has one address on both sides.
    DRIVER(cuMemHostUnregister)(pages);
    result = CUDA_ERROR_NOT_SUPPORTED;
  }
  if (result != CUDA_SUCCESS) os::unmap_pages(allocation.begin, allocation.mapped_size);
  return result;
}

// The allocation stays in the model during the call, which waits for pending host functions: they
// may touch it.
CUresult free_managed(Call& call, CUdeviceptr address) {
  const std::optional<Allocation> freed = allocation_at(address);
  if (!freed) return call.proceed();
  if (freed->emulated() && freed->begin != address) return CUDA_ERROR_INVALID_VALUE;
  // Unregistering waits for the context's work and is forbidden in a capture, just as freeing is.
  const CUresult result = freed->emulated()
                              ? DRIVER(cuMemHostUnregister)(reinterpret_cast<void*>(address))
                              : call.proceed();
  if (result != CUDA_SUCCESS) return result;
  const Locked<DeviceModel> model;
  // The driver may have given the address to another thread by now.
  Allocation* allocation = model->find(address);
  if (allocation != nullptr && allocation->serial == freed->serial) model->remove(*allocation);
  return result;
}

// What is allocated in a green context belongs to its primary context.
CUcontext owner_of_memory(const StreamFacts& facts) {
  const bool is_green = facts.context.type == Context::Type::green;
  return is_green ? driver::primary_context_of(CU_STREAM_LEGACY) : facts.context.handle;
}

CUresult check_attachment(const Allocation& allocation, CUstream stream, CUdeviceptr address,
                          std::size_t size, unsigned flags) {
  const bool is_whole = address == allocation.begin && (size == 0 || size == allocation.size);
  const bool is_scope = flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST ||
                        (flags == CU_MEM_ATTACH_SINGLE && stream != CU_STREAM_LEGACY);
  return is_whole && is_scope ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult allocate_managed(Call& call, CUdeviceptr* address, std::size_t size, unsigned flags) {
  bool emulates = settings().emulate_limited_managed;
  try {
    const StreamFacts facts = facts_of(CU_STREAM_LEGACY);
    if (facts.context.handle != nullptr) emulates = facts.context.emulated;
    // Memory allocated on one device is closed while any limited device works.
    if (!emulates && !slow_path::is_on(slow_path::limited_device)) return call.proceed();
    try {
      if (!slow_path::is_on(slow_path::tracking_stopped)) watch_for_faults();
    } catch (const std::system_error&) {
      stop_tracking("a thread could not be started");
    }
    Allocation allocation{.size = size,
                          .context = owner_of_memory(facts),
                          .allocated = call.site(),
                          .initial_scope = static_cast<CUmemAttach_flags>(flags)};
    allocation.attachment = {allocation.initial_scope};
    const bool is_scope = flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST;
    if (emulates && (address == nullptr || size == 0 || !is_scope)) return CUDA_ERROR_INVALID_VALUE;
    const CUresult result = emulates ? map_emulated(allocation) : call.proceed();
    if (result != CUDA_SUCCESS) return result;
    if (emulates) {
      *address = allocation.begin;
    } else {
      allocation.begin = *address;
    }
    ChangingModel()->add(allocation);
    return CUDA_SUCCESS;
  } catch (const std::bad_alloc&) {
    // Giving up would pass the call on, and so allocate real managed memory.
    if (!emulates) throw;
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

CUresult attach_memory(Call& call, CUstream, CUdeviceptr address, std::size_t size,
                       unsigned flags) {
  CUstream stream = call.stream();
  bool is_modelled = false;
  if (slow_path::is_on(slow_path::limited_device)) {
    with_running_timeline(stream, [&](DeviceModel&, Timeline&) { is_modelled = true; });
  }
  const std::optional<Allocation> emulated = emulated_allocation_at(address);
  const CUresult result = emulated && is_modelled
                              ? check_attachment(*emulated, stream, address, size, flags)
                              : call.proceed();
  if (result != CUDA_SUCCESS || !is_modelled) return result;
  with_timeline(stream, [&](DeviceModel& model, Timeline& timeline) {
    if (Allocation* allocation = model.find(address)) {
      model.attach(*allocation, timeline, static_cast<CUmemAttach_flags>(flags));
    }
  });
  return result;
}

// The driver frees only device memory in stream order.
CUresult free_memory_in_stream(Call& call, CUdeviceptr address) {
  return emulated_allocation_at(address) ? CUDA_ERROR_NOT_SUPPORTED : call.proceed();
}

}  // namespace

std::optional<Allocation> allocation_at(std::uintptr_t address) {
  if (!slow_path::is_on(slow_path::limited_device)) return std::nullopt;
  const Locked<DeviceModel> model;
  const Allocation* allocation = model->find(address);
  return allocation != nullptr ? std::optional(*allocation) : std::nullopt;
}

std::optional<Allocation> emulated_allocation_at(std::uintptr_t address) {
  const std::optional<Allocation> allocation = allocation_at(address);
  return allocation && allocation->emulated() ? allocation : std::nullopt;
}

void attend(const Steps& steps) {
  using namespace slow_path;
  attend_to_healing(steps.when(limited_device));
  // Memory that the host already holds must go on working after tracking has stopped.
  steps.when(always | tracking_stopped).around<allocate_managed, cuMemAllocManaged>();
  steps.when(limited_device | tracking_stopped).around<attach_memory, cuStreamAttachMemAsync>();
  steps.when(limited_device | tracking_stopped).around<free_managed, cuMemFree_v2>();
  steps.when(emulating).around<free_memory_in_stream, cuMemFreeAsync>();
  attend_to_transfers(steps.when(emulating));
  attend_to_queries(steps);
  tracking_stopping.subscribe([] {
    if (existing_process_state<Guarded<DeviceModel>>() != nullptr)
      ChangingModel()->hold_everything_open(1);
  });
}

}  // namespace cuguard::managed
