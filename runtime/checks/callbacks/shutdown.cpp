#include "runtime/checks/callbacks/shutdown.hpp"

#include <new>

#include "runtime/base/process_state.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/checks/callbacks/findings.hpp"
#include "runtime/python/gil_trap.hpp"
#include "runtime/python/lifecycle.hpp"

namespace cuguard::callbacks {
namespace {

bool any_running(ActivityList::Visitor matches) {
  for (const ActivityList* list : std::initializer_list<const ActivityList*>{
           existing_process_state<Callbacks>(), existing_process_state<ThreadLocalDestructors>()}) {
    if (list != nullptr && list->find_on_other_thread(matches) != nullptr) return true;
  }
  return false;
}

bool is_anything(const Activity&, const void*) { return true; }

bool may_need_python(const Activity& activity, const void* source) {
  return static_cast<const CodeSource*>(source)->kind != CodeKind::native ||
         activity.gil_claims > 0;
}

bool wait_without_gil(const python::Api& api, ActivityList::Visitor matches, Seconds limit) {
  void* thread_state = api.save_thread();
  const bool finished = wait_until([&] { return !any_running(matches); }, limit);
  api.restore_thread(thread_state);
  return finished;
}

// The waits are short, because a callback may be blocked for good, as a daemon thread may. One that
// outlasts them is left to Python, as it is without cuguard.
void let_running_callbacks_finish(const python::Api& api) {
  if (!takes_precautions() || !any_running(is_anything)) return;
  python::trap_gil_everywhere(api);
  if (wait_without_gil(api, is_anything, Seconds(0.1))) return;
  // Native code that has called on into Python shows as Python frames on a thread that had none.
  any_running([&](const Activity& activity, const void*) {
    if (python::runs_python_code(api, activity.foreign_thread)) ++activity.gil_claims;
    return false;
  });
  wait_without_gil(api, may_need_python, Seconds(0.5));
}

}  // namespace

void watch_for_shutdown() try {
  const os::KeepLastError keep;
  python::set_closing_wait(let_running_callbacks_finish);
  python::discover();
  if (const python::Api* api = python::bound_api) python::watch_interpreter(*api);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next callback looks again
}

void run_under_gil_trap(const python::Api& api, const HostCodeRun& run,
                        absl::FunctionRef<void()> code) {
  if (run.activity != nullptr && api.own_thread_state() == nullptr) {
    run.activity->foreign_thread.store(api.thread_identifier(), std::memory_order_relaxed);
  }
  const auto should_abandon = [&] {
    return report_gil_request_after_shutdown(run.what, run.is_queued_work);
  };
  std::atomic<int>* gil_claims = run.activity != nullptr ? &run.activity->gil_claims : nullptr;
  python::run_trapped(api, {gil_claims, run.began_late, should_abandon}, code);
}

}  // namespace cuguard::callbacks
