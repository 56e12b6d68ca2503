// Tells the model of each call that adds work to a stream, orders streams, or proves work done.
#include "runtime/state/order/streams.hpp"

#include "runtime/driver/own_calls.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/order/graph_events.hpp"
#include "runtime/state/order/host_functions.hpp"
#include "runtime/state/order/points.hpp"
#include "runtime/state/order/side_effects.hpp"
#include "runtime/state/order/submission.hpp"

namespace cuguard {
namespace {

// Only device work keeps the host out of managed memory.
enum class Work { device, other };

// A launch attribute's event is recorded while the kernel may still run. See begin_graph_launch.
[[gnu::noinline]] Point record_launch_events(DeviceModel& model, Timeline& timeline,
                                             const CUlaunchConfig& config) {
  Point first;
  for_each_handle_in(config, [&](Kind kind, void* event) {
    if (kind != Kind::event) return;
    if (!first) first = {timeline.id, model.timelines.add_operation(timeline)};
    model.events[static_cast<CUevent>(event)] = model.timelines.end_of(timeline);
  });
  return first;
}

// Without `may_hold_events`, the call is neither a graph launch nor one with attributes.
template <bool may_hold_events = false>
Point add_work(Call& call, CUstream stream, Work work) {
  if (is_captured(stream)) return {};
  const CallSite& site = call.site();
  auto* graph = may_hold_events ? call.first<CUgraphExec>(Role::executable) : nullptr;
  const auto* config =
      may_hold_events ? call.first<const CUlaunchConfig*>(Role::launch_config) : nullptr;
  const KernelName kernel = slow_path::is_on(slow_path::limited_device)
                                ? name_of_loaded(call.first<CUfunction>(Role::function))
                                : 0;
  Point point;
  with_timeline(stream, [&](DeviceModel& model, Timeline& timeline) {
    if (graph != nullptr) point = begin_graph_launch(model, timeline, graph);
    if (config != nullptr && config->numAttrs != 0)
      point = record_launch_events(model, timeline, *config);
    timeline.last_work = timeline.tail_number = model.timelines.add_operation(timeline);
    timeline.last_work_site = site;
    if (work == Work::device && timeline.on_limited_device) {
      model.timelines.mark_as_device_work(timeline, {call.entry.name, kernel, site});
    }
    if (!point) {
      point = {timeline.id, timeline.issued};
    } else if (graph != nullptr) {
      end_graph_launch(model, timeline, graph);
    }
  });
  return point;
}

// Most launches are of one kernel, with no attributes.
bool is_plain_launch(const EntryPoint& entry) {
  const Parameters& parameters = entry.parameters;
  return entry.effect == Effect::launch && !parameters.has(Role::executable) &&
         !parameters.has(Role::launch_config) && !parameters.has(Role::launch_list);
}

template <bool is_plain>
CUresult track_launch(Call& call) {
  std::optional<Submission> submission;
  if (DeviceModel::has_had_allocations()) [[unlikely]]
    submission.emplace();
  const CUresult result = call.proceed();
  if (result != CUDA_SUCCESS) return result;
  if (!is_plain && call.entry.parameters.has(Role::launch_list)) [[unlikely]] {
    call.for_each_stream([&](CUstream stream) { add_work(call, stream, Work::device); });
    queued_point = {};
  } else {
    queued_point = add_work<!is_plain>(call, call.stream(), Work::device);
  }
  return result;
}

bool involves_managed_memory(const Call& call) {
  if (!DeviceModel::has_had_allocations()) return false;
  bool found = false;
  call.for_each_address(
      [&](std::uintptr_t address) { found |= Locked<DeviceModel>()->find(address) != nullptr; });
  return found;
}

// A copy or set is device work only if it touches managed memory.
CUresult track_transfer(Call& call) {
  const bool is_managed = involves_managed_memory(call);
  const bool is_blocking = call.entry.effect == Effect::blocking_transfer;
  Clock proof;
  if (is_blocking) {
    with_timeline(call.stream(), [&](DeviceModel& model, Timeline& timeline) {
      proof = model.timelines.before_next_operation(timeline);
    });
  }
  std::optional<Submission> submission;
  if (is_managed) submission.emplace();
  const CUresult result = call.proceed();
  if (result != CUDA_SUCCESS) return result;
  if (is_fully_synchronous(call)) {
    prove_done(proof);
    queued_point = {};
  } else {
    queued_point = add_work(call, call.stream(), is_managed ? Work::device : Work::other);
  }
  return result;
}

void note_other_work(Call& call) { queued_point = add_work(call, call.stream(), Work::other); }

// cuMemAllocAsync, cuMemFreeAsync and prefetches do not keep a limited device busy. Only the full
// memory check needs a point for them.
void note_ordering(Call& call) {
  queued_point = {};
  with_running_timeline(call.stream(), [&](DeviceModel& model, Timeline& timeline) {
    if (slow_path::is_on(slow_path::checking_memory_fully)) {
      queued_point = {timeline.id, model.timelines.add_operation(timeline)};
    } else {
      model.timelines.add_implicit_waits(timeline);
    }
  });
}

void note_record(Call& call, CUevent event) {
  if (is_captured(call.stream())) return;
  const bool is_known = with_timeline(call.stream(), [&](DeviceModel& model, Timeline& timeline) {
    model.timelines.add_implicit_waits(timeline);
    model.events[event] = model.timelines.end_of(timeline);
  });
  if (!is_known) Locked<DeviceModel>()->foreign_events.insert(event);
}

void note_wait(Call& call, CUstream, CUevent event) {
  with_running_timeline(call.stream(), [&](DeviceModel& model, Timeline& timeline) {
    model.timelines.add_implicit_waits(timeline);
    model.wait_for(timeline, event);
  });
}

void note_context_ordering(Call& call) {
  CUcontext context = call.context();
  auto* event = call.first<CUevent>(Role::event);
  const Locked<DeviceModel> model;
  if (call.entry.effect == Effect::record_context) {
    model->events[event] = model->timelines.end_of_context(context);
  } else {
    model->timelines.make_context_follow(context, model->clock_of(event));
  }
}

CUresult prove_if_done(Call& call) {
  const Clock proof = work_asked_about(call);
  const CUresult result = call.proceed();
  if (result == CUDA_SUCCESS) prove_done(proof);
  return result;
}

void forget_event(Call&, CUevent event) {
  const Locked<DeviceModel> model;
  model->events.erase(event);
  model->foreign_events.erase(event);
}

void forget_context(Call&, const ContextEnd& end) {
  if (slow_path::is_on(slow_path::ordering_streams)) ChangingModel()->remove_context(end.context);
}

}  // namespace

Clock work_asked_about(const Call& call) {
  if (call.entry.parameters.has(Role::stream)) return proof_for(call.stream());
  if (call.entry.effect != Effect::sync_context) {
    return Locked<DeviceModel>()->clock_of(call.first<CUevent>(Role::event));
  }
  CUcontext context = call.context();
  return Locked<DeviceModel>()->timelines.end_of_context(context);
}

bool is_fully_synchronous(const Call& call) {
  if (call.entry.effect != Effect::blocking_transfer) return false;
  bool found = call.entry.parameters.has(Role::host_address) || involves_managed_memory(call);
  call.for_each_address([&](std::uintptr_t address) {
    found = found ||
            driver::memory_type(address).value_or(CU_MEMORYTYPE_DEVICE) != CU_MEMORYTYPE_DEVICE;
  });
  return found;
}

void track_stream_order(const Steps& all_steps) {
  using enum Effect;
  const Steps steps = all_steps.when(slow_path::ordering_streams);
  track_side_effects(all_steps.when(slow_path::checking_memory_fully));
  steps.around<track_launch<true>>(is_plain_launch);
  steps.around<track_launch<false>>(
      [](const EntryPoint& entry) { return entry.effect == launch && !is_plain_launch(entry); });
  steps.around<track_transfer>(with_effect<transfer, blocking_transfer>);
  steps.after<note_other_work>(with_effect<enqueue>);
  steps.after<note_ordering>(with_effect<order>);
  steps.after<note_record>(with_effect<record_event>);
  steps.after<note_wait>(with_effect<wait_event>);
  steps.after<note_context_ordering>(with_effect<record_context, wait_context>);
  steps.around<prove_if_done>(
      with_effect<sync_stream, query_stream, sync_event, query_event, sync_context>);
  steps.before<note_stream_destroyed, cuStreamDestroy, cuStreamDestroy_v2>();
  steps.before<forget_event, cuEventDestroy, cuEventDestroy_v2>();
  track_host_functions(steps);
  track_graph_events(steps);
  context_ended.subscribe(forget_context);
  process_starting.subscribe([] {
    if (slow_path::is_on(slow_path::checking_memory_fully))
      slow_path::set(slow_path::ordering_streams, true);
  });
}

}  // namespace cuguard
