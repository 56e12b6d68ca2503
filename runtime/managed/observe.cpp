#include "runtime/managed/observe.hpp"

#include "runtime/calls/contexts.hpp"
#include "runtime/driver.hpp"
#include "runtime/managed/faults.hpp"
#include "runtime/managed/model.hpp"
#include "runtime/managed/transfers.hpp"
#include "runtime/managed/work.hpp"

namespace cuguard::managed {
namespace {

using Proceed = absl::FunctionRef<CUresult()>;

CUresult launch(Call& call, Proceed proceed) {
  give_way_to_healing();
  const CUresult result = proceed();
  if (result != CUDA_SUCCESS) return result;
  if (!call.entry.parameters.has(Role::launch_list)) {
    add_device_work(call, call.stream());
    return result;
  }
  call.for_each_handle(
      [&](Kind, void* stream) { add_device_work(call, static_cast<CUstream>(stream)); });
  return result;
}

Clock clock_of(Model& model, CUevent event) {
  const auto found = model.events.find(event);
  Clock clock = found != model.events.end() ? found->second : Clock{};
  if (model.events_in_graphs.contains(event)) model.timelines.merge(clock, model.graph_launches);
  return clock;
}

CUcontext context_of(const Call& call) {
  auto* context = call.first<CUcontext>(Role::context);
  return context != nullptr ? context : driver::current_context();
}

Clock end_of_context(CUcontext context) {
  const ContextState device = with_context(context, [](Registry&, Record* record) {
    return record != nullptr ? record->as<ContextState>() : ContextState{};
  });
  return Locked<Model>()->timelines.end_of(context, device);
}

CUresult prove_if_done(const Clock& proof, Proceed proceed) {
  const CUresult result = proceed();
  if (result == CUDA_SUCCESS) accept(proof);
  return result;
}

// An event's record or wait in a capture becomes a node if it has the external flag, which is 1.
void link_event(Call& call, CUevent event) {
  const TimelineId id = running_timeline(call.stream());
  const bool has_flags = call.entry.parameters.count == 3;
  if (id == 0 && has_flags && (call.argument<unsigned>(2) & 1) != 0) {
    Locked<Model>()->events_in_graphs.insert(event);
  }
  with_timeline(id, [&](Model& model, Timeline& timeline) {
    model.timelines.take_place(timeline);
    if (call.entry.effect == Effect::record_event) {
      model.events[event] = model.timelines.end_of(timeline);
    } else {
      model.timelines.follow(timeline, clock_of(model, event));
    }
  });
}

void note_success(Call& call) {
  auto* event = call.first<CUevent>(Role::event);
  switch (call.entry.effect) {
    case Effect::enqueue:
      return add_operation(call);
    case Effect::order:
      return with_timeline(running_timeline(call.stream()), [](Model& model, Timeline& timeline) {
        model.timelines.take_place(timeline);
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
      return model->timelines.make_context_follow(context, clock_of(*model, event));
    }
    default:
      break;
  }
  const Parameters& parameters = call.entry.parameters;
  const bool builds_graph = parameters.has(Role::graph) || parameters.has(Role::node);
  if (!builds_graph) return;
  call.for_each_handle([](Kind kind, void* handle) {
    if (kind == Kind::event) Locked<Model>()->events_in_graphs.insert(static_cast<CUevent>(handle));
  });
}

}  // namespace

CUresult observe(Call& call, Proceed proceed) {
  auto* event = call.first<CUevent>(Role::event);
  switch (call.entry.effect) {
    case Effect::launch:
      return launch(call, proceed);
    case Effect::transfer:
    case Effect::blocking_transfer:
      return transfer(call, proceed);
    case Effect::sync_stream:
    case Effect::query_stream:
      return prove_if_done(proof_for(call.stream()), proceed);
    case Effect::sync_event:
    case Effect::query_event: {
      const Clock proof = clock_of(*Locked<Model>(), event);
      return prove_if_done(proof, proceed);
    }
    case Effect::sync_context:
      return prove_if_done(end_of_context(context_of(call)), proceed);
    case Effect::destroy:
      if (event != nullptr) {
        const Locked<Model> model;
        model->events.erase(event);
        model->events_in_graphs.erase(event);
      }
      return proceed();
    default:
      break;
  }
  const CUresult result = proceed();
  if (result == CUDA_SUCCESS) note_success(call);
  return result;
}

}  // namespace cuguard::managed
