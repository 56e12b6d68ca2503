#include "runtime/checks/callbacks/gate.hpp"

#include <new>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "runtime/base/process_state.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/checks/callbacks/findings.hpp"
#include "runtime/checks/callbacks/shutdown.hpp"
#include "runtime/checks/callbacks/unloading.hpp"
#include "runtime/python/lifecycle.hpp"

namespace cuguard::callbacks {
namespace {

Activity* announce(const RunningCallback& callback) try {
  if (callback.callee == nullptr) return nullptr;
  const CodeSource* source = callback.callee->source;
  // A closure takes the GIL first thing, in code whose imports are not watched.
  return process_state<Callbacks>().begin(
      source, {&callback.callee->place(), 0, blocked_stream, source->kind == CodeKind::closure});
} catch (const std::bad_alloc&) {
  return nullptr;
}

// Announces the callback before it reads any state, so that whoever changes that state afterwards
// waits for it.
Arrival run_if_in_time(const RunningCallback& callback, absl::FunctionRef<void()> call) {
  Activity* activity = announce(callback);
  const absl::Cleanup finish = [activity] {
    if (activity != nullptr) activity->end();
  };
  const python::Api* api = python::bound_api;
  const bool late = api != nullptr && python::current_phase(*api) != python::Phase::open;
  if (callback.callee != nullptr) {
    const CodeSource* source = callback.callee->source;
    const Arrival arrival = judge_arrival({
        .kind = source->kind,
        .library_is_gone = source->mapping != Mapping::present && !is_being_closed_here(*source),
        .interpreter_was_replaced = belongs_to_python(source->kind) &&
                                    source->interpreter_life != python::interpreter_life(),
        .gil_is_out_of_reach = late && !python::keeps_gil_access(*api),
        .is_queued_work = callback.is_queued_work,
    });
    if (arrival != Arrival::in_time) return arrival;
  }
  if (api == nullptr) {
    call();
  } else {
    run_under_gil_trap(*api, {callback.what, activity, late, callback.is_queued_work}, call);
  }
  return Arrival::in_time;
}

[[gnu::cold, gnu::noinline]] void arrive_late(const RunningCallback& callback, Arrival arrival,
                                              absl::FunctionRef<void()> call) {
  while (arrival == Arrival::after_unload && wait_for_reprieve(*callback.callee->source)) {
    arrival = run_if_in_time(callback, call);
  }
  if (arrival != Arrival::in_time && !report_late_arrival(callback, arrival)) call();
}

}  // namespace

void pass_through_gate(const RunningCallback& callback, absl::FunctionRef<void()> call) {
  const absl::Cleanup restore = [outer = std::exchange(running_callback, &callback)] {
    running_callback = outer;
    if (outer == nullptr) slow_path::of_thread &= ~slow_path::inside_callback;
  };
  slow_path::of_thread |= slow_path::inside_callback;
  const Arrival arrival = run_if_in_time(callback, call);
  if (arrival != Arrival::in_time) arrive_late(callback, arrival, call);
}

}  // namespace cuguard::callbacks
