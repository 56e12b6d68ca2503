#include "runtime/gate/gate.hpp"

#include <new>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "runtime/base/process_state.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/gate/activity.hpp"
#include "runtime/gate/callback.hpp"
#include "runtime/gate/findings.hpp"
#include "runtime/gate/shutdown.hpp"
#include "runtime/gate/unloading.hpp"
#include "runtime/python/lifecycle.hpp"

namespace cuguard::gate {
namespace {

Activity* announce(const RunningCallback& callback) try {
  if (callback.callee == nullptr) return nullptr;
  const Origin* origin = callback.callee->origin;
  // A closure takes the GIL first thing, in code whose imports are not watched.
  return process_state<Callbacks>().begin(
      origin, {callback.callee, 0, blocked_stream, origin->kind == CodeKind::closure});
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
    const Origin* origin = callback.callee->origin;
    const Arrival arrival = judge_arrival({
        .kind = origin->kind,
        .library_is_gone = origin->mapping != Mapping::present && !is_being_closed_here(*origin),
        .interpreter_was_replaced = belongs_to_python(origin->kind) &&
                                    origin->interpreter_life != python::interpreter_life(),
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
  while (arrival == Arrival::after_unload && wait_for_reprieve(*callback.callee->origin)) {
    arrival = run_if_in_time(callback, call);
  }
  if (arrival == Arrival::in_time) return;
  report_late_arrival(callback, arrival);
  if (!protecting()) call();
}

}  // namespace

constinit thread_local const RunningCallback* running_callback = nullptr;
constinit thread_local std::uintptr_t blocked_stream = 0;

void pass_through_gate(const RunningCallback& callback, absl::FunctionRef<void()> call) {
  const absl::Cleanup restore = [outer = std::exchange(running_callback, &callback)] {
    running_callback = outer;
  };
  const Arrival arrival = run_if_in_time(callback, call);
  if (arrival != Arrival::in_time) arrive_late(callback, arrival, call);
}

Destructor admit_destructor(CUhostFn function, void* data) {
  const Callee* callee =
      function != nullptr ? callee_for(reinterpret_cast<const void*>(function)) : nullptr;
  return {function, data, callee};
}

void run_destructor(const Destructor& destructor, const CallSite& created) {
  pass_through_gate({"destructor", destructor.callee, "created", &created},
                    [&] { destructor.function(destructor.data); });
}

bool python_callback_is_running() {
  const auto* callbacks = existing_process_state<Callbacks>();
  const auto needs_gil = [](const Activity& callback, const void*) {
    return callback.gil_claims > 0;
  };
  return callbacks != nullptr && callbacks->find_on_other_thread(needs_gil) != nullptr;
}

}  // namespace cuguard::gate
