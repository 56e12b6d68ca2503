#include "runtime/managed/work.hpp"

#include "runtime/driver.hpp"
#include "runtime/managed/faults.hpp"
#include "runtime/settings.hpp"

namespace cuguard::managed {
namespace {

void destroy_spare_events() {
  std::vector<CUevent> events;
  {
    const Locked<Model> model;
    if (!is_healing()) events = model->timelines.take_spare_events();
  }
  for (CUevent event : events) DRIVER(cuEventDestroy_v2)(event);
}

// Healing waits from another thread, which could not query a per-thread, capturing or destroyed
// stream. It can always query an event.
void record_tail(TimelineId id, CUstream stream) {
  if (settings().managed_fault != ManagedFault::heal) return;
  CUevent tail = nullptr;
  CUcontext context = nullptr;
  with_timeline(id, [&](Model&, Timeline& timeline) {
    tail = timeline.tail;
    if (timeline.device.limited) context = timeline.context;
  });
  if (context == nullptr) return;
  if (tail == nullptr) {
    CUevent created = driver::create_event_in(context);
    with_timeline(id, [&](Model&, Timeline& timeline) {
      if (timeline.tail == nullptr) timeline.tail = std::exchange(created, nullptr);
      tail = timeline.tail;
    });
    if (created != nullptr) DRIVER(cuEventDestroy_v2)(created);
    destroy_spare_events();
  }
  if (tail != nullptr) DRIVER(cuEventRecord)(tail, stream);
}

}  // namespace

void add_device_work(Call& call, CUstream stream) {
  const TimelineId id = running_timeline(stream);
  if (id == 0) return;
  record_tail(id, stream);
  const Launch launch{call.entry.name, call.first<CUfunction>(Role::function), call.moment()};
  auto* graph = call.first<CUgraphExec>(Role::executable);
  with_timeline(id, [&](Model& model, Timeline& timeline) {
    if (graph != nullptr) wait_for_graph_events(model, timeline, graph);
    timeline.tail_number = model.timelines.add_device_work(timeline, launch);
    if (graph != nullptr) record_graph_events(model, timeline, graph);
  });
}

void add_operation(Call& call) {
  const TimelineId id = running_timeline(call.stream());
  if (id == 0) return;
  // A real device may count work as busy that the rules do not, and healing must be able to wait.
  record_tail(id, call.stream());
  const Moment& moment = call.moment();
  with_timeline(id, [&](Model& model, Timeline& timeline) {
    timeline.tail_number = model.timelines.add_operation(timeline, moment);
  });
}

}  // namespace cuguard::managed
