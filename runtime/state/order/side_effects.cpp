#include "runtime/state/order/side_effects.hpp"

#include <cstdlib>

#include "runtime/base/os/environment.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/order/streams.hpp"

namespace cuguard {
namespace {

void finish_everything(Call&) {
  const Locked<DeviceModel> model;
  model->timelines.finish(model->timelines.end_of_everything());
}

void finish_stream(Call& call) {
  with_running_timeline(call.stream(), [](DeviceModel& model, Timeline& timeline) {
    model.timelines.finish(model.timelines.end_of(timeline));
  });
}

// The driver does not say which contexts such a call waits for, so it is taken to wait for all.
CUresult wait_for_everything(Call& call) {
  const Clock earlier = Locked<DeviceModel>()->timelines.end_of_everything();
  const CUresult result = call.proceed();
  if (result == CUDA_SUCCESS) Locked<DeviceModel>()->timelines.finish(earlier);
  return result;
}

// cuMemFree does not wait when it frees nothing, or memory from a pool.
CUresult wait_unless_pooled(Call& call, CUdeviceptr address) {
  if (address == 0) return call.proceed();
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE;
  CUmemoryPool pool = nullptr;
  void* answer = &pool;
  DRIVER(cuPointerGetAttributes)(1U, &attribute, &answer, address);
  return pool != nullptr ? call.proceed() : wait_for_everything(call);
}

// The driver reads the variable as it starts, so a later change has no effect.
void read_launch_blocking() {
  const char* value = os::environment_variable("CUDA_LAUNCH_BLOCKING");
  slow_path::set(slow_path::launches_block,
                 value != nullptr && std::strtol(value, nullptr, 10) != 0);
}

void finish_blocking_launch(Call& call) {
  if (slow_path::is_on(slow_path::checking_memory_fully)) finish_stream(call);
}

// An asynchronous copy returns only when it is done if it writes pageable memory, or is between two
// buffers of the host's.
void finish_if_copy_blocks(Call& call) {
  std::array<std::uintptr_t, 2> addresses{};
  std::size_t count = 0;
  call.for_each_address([&](std::uintptr_t address) { addresses[count++ % 2] = address; });
  // A linear copy names its destination first, and a box its source.
  const bool is_linear = call.entry.parameters.has(Role::size);
  if (!is_linear && count == 2) std::swap(addresses[0], addresses[1]);
  const auto type_of = [](std::uintptr_t address) -> unsigned {
    if (address == 0) return CU_MEMORYTYPE_DEVICE;  // an array
    return driver::memory_type(address).value_or(0);
  };
  const unsigned destination = type_of(addresses[0]);
  if (destination == CU_MEMORYTYPE_DEVICE) return;
  if (destination == 0 || type_of(addresses[1]) != CU_MEMORYTYPE_DEVICE) finish_stream(call);
}

// The driver gives a time only once both events have happened.
void finish_events(Call&, float*, CUevent start, CUevent end) {
  const Locked<DeviceModel> model;
  for (CUevent event : {start, end}) model->timelines.finish(model->clock_of(event));
}

void note_blind_wait(Call& call) {
  with_running_timeline(call.stream(), [](DeviceModel& model, Timeline& timeline) {
    model.timelines.add_blind_wait(timeline);
  });
}

void note_foreign_event(Call& call) {
  auto* named = call.first<CUevent>(Role::event);
  Locked<DeviceModel>()->foreign_events.insert(named != nullptr ? named
                                                                : *call.argument<CUevent*>(0));
}

// What cuguard has not followed may have been waiting for anything.
void finish_everything_if_foreign(Call& call) {
  const bool is_foreign =
      call.entry.parameters.has(Role::stream)
          ? !with_timeline(call.stream(), [](DeviceModel&, Timeline&) {})
          : Locked<DeviceModel>()->foreign_events.contains(call.first<CUevent>(Role::event));
  if (is_foreign) finish_everything(call);
}

}  // namespace

void track_side_effects(const Steps& steps) {
  using enum Effect;
  steps.around<wait_unless_pooled, cuMemFree_v2>();
  steps.around<wait_for_everything, cuMemFreeHost, cuMemHostUnregister, cuIpcCloseMemHandle,
               cuArrayDestroy, cuMipmappedArrayDestroy, cuModuleUnload, cuLibraryUnload>();
  // These are serialized with all earlier and later work of both devices.
  steps.after<finish_everything, cuMemcpyPeer, cuMemcpy3DPeer>();
  process_starting.subscribe(read_launch_blocking);
  steps.when(slow_path::launches_block).after<finish_blocking_launch>(with_effect<launch>);
  steps.after<finish_if_copy_blocks, cuMemcpyAsync, cuMemcpyDtoHAsync_v2, cuMemcpyAtoHAsync_v2,
              cuMemcpy2DAsync_v2, cuMemcpy3DAsync_v2>();
  steps.after<finish_events, cuEventElapsedTime, cuEventElapsedTime_v2>();
  steps.after<note_blind_wait, cuStreamWaitValue32, cuStreamWaitValue32_v2, cuStreamWaitValue64,
              cuStreamWaitValue64_v2, cuStreamBatchMemOp, cuStreamBatchMemOp_v2,
              cuWaitExternalSemaphoresAsync>();
  steps.after<note_foreign_event, cuIpcOpenEventHandle, cuIpcGetEventHandle,
              cuEventCreateFromEGLSync>();
  steps.after<finish_everything_if_foreign>(
      with_effect<sync_stream, query_stream, sync_event, query_event>);
}

}  // namespace cuguard
