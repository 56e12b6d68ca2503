#include "runtime/gate/interpreter.hpp"

#include <new>

#include "runtime/gate/activity.hpp"
#include "runtime/gate/findings.hpp"
#include "runtime/gate/gate.hpp"
#include "runtime/gate/gil_trap.hpp"
#include "runtime/gate/origins.hpp"
#include "runtime/os/process.hpp"
#include "runtime/process_state.hpp"
#include "runtime/report/python_frames.hpp"
#include "runtime/settings.hpp"

namespace cuguard::gate {
namespace {

// A forked child keeps these, as it keeps the interpreter and its atexit handlers.
constinit std::atomic<Phase> phase{Phase::open};
constinit std::atomic<std::uint32_t> life{0};
constinit std::atomic<std::uint32_t> finalizing_thread{0};
constinit std::atomic<bool> finalization_seen{false};
constinit std::atomic<bool> watching{false};
constinit std::atomic<bool> end_is_watched{false};

void begin_next_life() {
  ++life;
  finalizing_thread = 0;
  end_is_watched = false;
  watching = false;
  phase = Phase::open;
}

const Activity* find_running(ActivityList::Visitor matches) {
  for (const ActivityList* list : std::initializer_list<const ActivityList*>{
           existing_process_state<Callbacks>(), existing_process_state<ThreadLocalDestructors>()}) {
    const Activity* found = list != nullptr ? list->find_on_other_thread(matches) : nullptr;
    if (found != nullptr) return found;
  }
  return nullptr;
}

bool is_anything(const Activity&, const void*) { return true; }

bool may_need_python(const Activity& activity, const void* origin) {
  return static_cast<const Origin*>(origin)->kind != CodeKind::native || activity.gil_claims > 0;
}

// Native code that has called on into Python shows as Python frames on a thread that had none.
void mark_callbacks_inside_python(const PythonApi& python) {
  void* sys = python.import_module("sys");
  void* frames = sys != nullptr ? python.call_method(sys, "_current_frames", nullptr) : nullptr;
  if (frames != nullptr) {
    find_running([&](const Activity& activity, const void*) {
      void* found = python.call_method(frames, "__contains__", "k", activity.foreign_thread.load());
      if (found != nullptr && python.is_true(found) == 1) ++activity.gil_claims;
      python.release(found);
      return found == nullptr;
    });
  }
  python.clear_error();
  python.release(frames);
  python.release(sys);
}

// One that is still running after `limit`, or null.
const Activity* wait_without_gil(const PythonApi& python, ActivityList::Visitor matches,
                                 Seconds limit) {
  const Activity* running = nullptr;
  void* thread_state = python.save_thread();
  wait_until([&] { return (running = find_running(matches)) == nullptr; }, limit);
  python.restore_thread(thread_state);
  return running;
}

void let_running_callbacks_finish(const PythonApi& python) {
  if (find_running(is_anything) == nullptr) return;
  trap_gil_everywhere(python);
  // Native code may be queueing for the GIL, but it may as well be waiting for the exit.
  if (wait_without_gil(python, is_anything, Seconds(0.1)) == nullptr) return;
  mark_callbacks_inside_python(python);
  const Seconds patience = callback_patience(settings().sync_timeout);
  if (const Activity* straggler = wait_without_gil(python, may_need_python, patience)) {
    report_stall_at_shutdown(*straggler, patience);
  }
}

void on_handler_dropped(PythonApi::Object*) {
  const os::KeepLastError keep;
  const PythonApi& python = *python_api;
  if (python.is_finalizing() != 0) return;
  if (python.current_frame() != nullptr) {
    // Python code has called atexit._clear() or atexit._run_exitfuncs(), and goes on.
    watching = false;
    watch_interpreter(python);
    return;
  }
  finalizing_thread = os::thread_id();
  phase = Phase::closing;
  if (protecting()) let_running_callbacks_finish(python);
  phase = Phase::closed;
  cuguard::python::wait_for_frame_readers();
}

// The handler does nothing. It is there to own a capsule, whose destructor is the signal.
bool register_handler(const PythonApi& python) {
  constexpr int takes_no_arguments = 4;  // METH_NOARGS
  static constinit PythonApi::MethodDefinition definition{
      "cuguard_teardown_gate", [](void*, void*) { return python_api.load()->build_value(""); },
      takes_no_arguments, nullptr};
  void* module = python.import_module("atexit");
  void* capsule = module != nullptr ? python.new_capsule(&definition, nullptr, nullptr) : nullptr;
  void* handler = capsule != nullptr ? python.new_function(&definition, capsule, nullptr) : nullptr;
  void* result =
      handler != nullptr ? python.call_method(module, "register", "O", handler) : nullptr;
  if (result != nullptr) python.set_capsule_destructor(capsule, on_handler_dropped);
  for (void* object : {result, handler, capsule, module}) python.release(object);
  return result != nullptr;
}

// Runs on the main thread, with the GIL, between two bytecodes.
int on_pending_call(void*) {
  const os::KeepLastError keep;
  const PythonApi& python = *python_api;
  if (python.is_finalizing() != 0) return 0;
  if (python.current_interpreter() != python.main_interpreter()) {
    watching = false;
    return 0;
  }
  if (!end_is_watched.exchange(true)) python.at_exit([] { finalization_seen = true; });
  if (register_handler(python)) return 0;
  if (python.error_matches(*python.import_error) != 0) {
    python.clear_error();
    return 0;
  }
  // A signal handler raised this during the import. It is the host's, as at any other bytecode.
  watching = false;
  return -1;
}

}  // namespace

Phase interpreter_phase(const PythonApi& python) {
  // The flag stays set after Py_Finalize, until the next Py_Initialize.
  if (python.is_finalizing() != 0) {
    finalization_seen = true;
    return Phase::closed;
  }
  if (finalization_seen) {
    if (python.is_initialized() == 0 || python.is_finalizing() != 0) return Phase::closed;
    if (finalization_seen.exchange(false)) begin_next_life();
  }
  return phase;
}

std::uint32_t interpreter_life() { return life; }

bool keeps_gil_access(const PythonApi& python) {
  if (python.is_attached()) return true;
  // Late in Py_Finalize every thread loses its state. Where the finalizing thread is not known, one
  // that has a state is given the benefit of the doubt: Python treats it as it does any daemon.
  const std::uint32_t finalizer = finalizing_thread;
  return python.own_thread_state() != nullptr && (finalizer == 0 || finalizer == os::thread_id());
}

void watch_interpreter(const PythonApi& python) {
  if (interpreter_phase(python) != Phase::open || watching) return;
  if (python.is_initialized() == 0 || watching.exchange(true)) return;
  const os::KeepLastError keep;
  if (python.add_pending_call(on_pending_call, nullptr) != 0) watching = false;
}

void notice_driver_use() try {
  const os::KeepLastError keep;
  if (const PythonApi* python = look_for_python()) watch_interpreter(*python);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next callback looks again
}

void forget_interpreter_in(const os::Module& unloading) {
  const PythonApi* python = python_api;
  if (python == nullptr || !unloading.contains(reinterpret_cast<void*>(python->is_initialized))) {
    return;
  }
  python_api = nullptr;
  finalization_seen = false;
  begin_next_life();
}

bool holds_interpreter_lock() {
  const PythonApi* python = python_api;
  return python != nullptr && !python->free_threaded && python->is_attached();
}

}  // namespace cuguard::gate
