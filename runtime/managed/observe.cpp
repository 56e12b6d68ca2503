#include "runtime/managed/observe.hpp"

#include "runtime/driver.hpp"
#include "runtime/managed/faults.hpp"
#include "runtime/managed/host_functions.hpp"
#include "runtime/managed/streams.hpp"
#include "runtime/managed/transfers.hpp"
#include "runtime/managed/with_timeline.hpp"
#include "runtime/managed/work.hpp"

namespace cuguard::managed {
namespace {

using Proceed = absl::FunctionRef<CUresult()>;

[[gnu::noinline]] void add_listed_launches(Call& call) {
  call.for_each_handle(
      [&](Kind, void* stream) { add_device_work(call, static_cast<CUstream>(stream)); });
}

CUresult launch(Call& call, Proceed proceed) {
  const Submission submission;
  // The driver takes emulated memory for host memory, and may run a memcpy node on this thread.
  auto* graph = call.first<CUgraphExec>(Role::executable);
  const bool copies = graph != nullptr && Locked<Model>()->copying_graphs.contains(graph);
  const EverythingOpen open(copies);
  const CUresult result = proceed();
  if (result != CUDA_SUCCESS) return result;
  const bool has_list = call.entry.parameters.has(Role::launch_list);
  has_list ? add_listed_launches(call) : add_device_work(call, call.stream());
  return result;
}

CUcontext context_of(const Call& call) {
  auto* context = call.first<CUcontext>(Role::context);
  return context != nullptr ? context : driver::current_context();
}

Clock end_of_context(CUcontext context) {
  return Locked<Model>()->timelines.end_of_context(context);
}

CUresult prove_if_done(const Clock& proof, Proceed proceed) {
  const CUresult result = proceed();
  if (result == CUDA_SUCCESS) accept(proof);
  return result;
}

void link_event(Call& call, CUevent event) {
  with_running_timeline(call.stream(), [&](Model& model, Timeline& timeline) {
    model.timelines.add_implicit_waits(timeline);
    if (call.entry.effect == Effect::record_event) {
      model.events[event] = model.timelines.end_of(timeline);
    } else {
      model.timelines.follow(timeline, model.clock_of(event));
    }
  });
}

void note_success(Call& call) {
  auto* event = call.first<CUevent>(Role::event);
  switch (call.entry.effect) {
    case Effect::enqueue:
      return add_operation(call);
    case Effect::order:
      return with_running_timeline(call.stream(), [](Model& model, Timeline& timeline) {
        model.timelines.add_implicit_waits(timeline);
      });
    case Effect::record_event:
    case Effect::wait_event:
      return link_event(call, event);
    case Effect::record_context: {
      Clock clock = end_of_context(context_of(call));
      Locked<Model>()->events[event] = std::move(clock);
      return;
    }
    case Effect::wait_context: {
      CUcontext context = context_of(call);
      const Locked<Model> model;
      return model->timelines.make_context_follow(context, model->clock_of(event));
    }
    default:
      break;
  }
  const Parameters& parameters = call.entry.parameters;
  if (parameters.has(Role::executable) || parameters.has(Role::executable_out))
    note_change_to_executable(call);
}

[[gnu::noinline]] CUresult observe_other_call(Call& call, Proceed proceed) {
  auto* event = call.first<CUevent>(Role::event);
  switch (call.entry.effect) {
    case Effect::transfer:
    case Effect::blocking_transfer:
      return transfer(call, proceed);
    case Effect::sync_stream:
    case Effect::query_stream:
      return prove_if_done(proof_for(call.stream()), proceed);
    case Effect::sync_event:
    case Effect::query_event: {
      const Clock proof = Locked<Model>()->clock_of(event);
      return prove_if_done(proof, proceed);
    }
    case Effect::sync_context:
      return prove_if_done(end_of_context(context_of(call)), proceed);
    case Effect::destroy:
      if (event != nullptr) Locked<Model>()->events.erase(event);
      if (auto* executable = call.first<CUgraphExec>(Role::executable)) {
        const Locked<Model> model;
        model->event_nodes.erase(executable);
        model->copying_graphs.erase(executable);
      }
      return proceed();
    default:
      break;
  }
  const CUresult result = proceed();
  if (result == CUDA_SUCCESS) note_success(call);
  return result;
}

}  // namespace

CUresult observe(Call& call, Proceed proceed) {
  const bool is_launch = call.entry.effect == Effect::launch;
  return is_launch ? launch(call, proceed) : observe_other_call(call, proceed);
}

}  // namespace cuguard::managed
