#include "runtime/managed/work.hpp"

#include "runtime/base/settings.hpp"
#include "runtime/driver.hpp"
#include "runtime/managed/faults.hpp"
#include "runtime/managed/with_timeline.hpp"

namespace cuguard::managed {
namespace {

void destroy_spare_events() {
  std::multimap<void*, CUevent> events;
  {
    const Locked<Model> model;
    if (!is_healing()) events = model->timelines.take_spare_events();
  }
  for (const auto& [context, event] : events) DRIVER(cuEventDestroy_v2)(event);
}

// Healing waits from another thread, which could not query a per-thread, capturing or destroyed
// stream. It can always query an event.
[[gnu::noinline]] void record_tail(CUstream stream) {
  CUevent tail = nullptr;
  CUcontext context = nullptr;
  with_timeline(stream, [&](Model&, Timeline& timeline) {
    tail = timeline.tail;
    if (timeline.on_limited_device) context = static_cast<CUcontext>(timeline.context);
  });
  if (context == nullptr) return;
  if (tail == nullptr) {
    CUevent created = driver::create_event_in(context);
    with_timeline(stream, [&](Model&, Timeline& timeline) {
      if (timeline.tail == nullptr) timeline.tail = std::exchange(created, nullptr);
      tail = timeline.tail;
    });
    if (created != nullptr) DRIVER(cuEventDestroy_v2)(created);
    destroy_spare_events();
  }
  if (tail != nullptr) DRIVER(cuEventRecord)(tail, stream);
}

// `add(model, timeline)` adds one operation.
template <class Add>
void add_to_stream(Call& call, CUstream stream, Add add) {
  if (is_captured(stream)) return;
  // A real device may count work as busy that the rules do not, and healing must be able to wait.
  if (settings().managed_fault == ManagedFault::heal) record_tail(stream);
  const CallSite& site = call.site();
  with_timeline(stream, [&](Model& model, Timeline& timeline) {
    timeline.last_operation = site;
    add(model, timeline);
    timeline.tail_number = timeline.issued;
  });
}

}  // namespace

void add_device_work(Call& call, CUstream stream) {
  auto* kernel = call.first<CUfunction>(Role::function);
  auto* graph = call.first<CUgraphExec>(Role::executable);
  add_to_stream(call, stream, [&](Model& model, Timeline& timeline) {
    if (graph != nullptr) wait_for_graph_events(model, timeline, graph);
    model.timelines.add_operation(timeline);
    model.timelines.mark_as_device_work(timeline,
                                        {call.entry.name, kernel, timeline.last_operation});
    if (graph != nullptr) record_graph_events(model, timeline, graph);
  });
}

void add_operation(Call& call) {
  add_to_stream(call, call.stream(),
                [](Model& model, Timeline& timeline) { model.timelines.add_operation(timeline); });
}

}  // namespace cuguard::managed
