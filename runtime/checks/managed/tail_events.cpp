// Healing waits from another thread, which could not query a per-thread, capturing or destroyed
// stream. It can always query an event, so one is recorded after each operation.
#include "runtime/checks/managed/parts.hpp"

#include "runtime/driver/own_calls.hpp"
#include "runtime/state/order/streams.hpp"
#include "runtime/state/order/submission.hpp"

namespace cuguard::managed {
namespace {

void destroy_spare_events() {
  std::multimap<void*, CUevent> events;
  {
    const Locked<DeviceModel> model;
    if (process_state<Submissions>().faults_waiting == 0)
      events = model->timelines.take_spare_events();
  }
  for (const auto& [context, event] : events) DRIVER(cuEventDestroy_v2)(event);
}

void record_tail(CUstream stream) {
  CUevent tail = nullptr;
  CUcontext context = nullptr;
  with_running_timeline(stream, [&](DeviceModel&, Timeline& timeline) {
    tail = timeline.tail;
    if (timeline.on_limited_device) context = static_cast<CUcontext>(timeline.context);
  });
  if (context == nullptr) return;
  if (tail == nullptr) {
    CUevent created = driver::create_event_in(context);
    with_timeline(stream, [&](DeviceModel&, Timeline& timeline) {
      if (timeline.tail == nullptr) timeline.tail = std::exchange(created, nullptr);
      tail = timeline.tail;
    });
    if (created != nullptr) DRIVER(cuEventDestroy_v2)(created);
    destroy_spare_events();
  }
  if (tail != nullptr) DRIVER(cuEventRecord)(tail, stream);
}

void record_tails(Call& call) {
  if (slow_path::is_on(slow_path::healing) && !is_fully_synchronous(call))
    call.for_each_stream(record_tail);
}

}  // namespace

// Not only launches: a real device may count work as busy that its documented rules do not.
void attend_to_healing(const Steps& steps) {
  using enum Effect;
  steps.after<record_tails>(with_effect<launch, enqueue, transfer, blocking_transfer>);
}

}  // namespace cuguard::managed
