#include "runtime/python/lifecycle.hpp"

#include <initializer_list>

#include "runtime/base/os/process.hpp"
#include "runtime/python/frames.hpp"

namespace cuguard::python {
namespace {

// A forked child keeps these, as it keeps the interpreter and its atexit handlers.
constinit std::atomic<Phase> phase{Phase::open};
constinit std::atomic<std::uint32_t> life{0};
constinit std::atomic<std::uint32_t> finalizing_thread{0};
constinit std::atomic<bool> finalization_seen{false};
constinit std::atomic<bool> first_round_is_over{false};
constinit std::atomic<bool> watching{false};
constinit std::atomic<bool> end_is_watched{false};
constinit std::atomic<void (*)(const Api&)> closing_wait{nullptr};

void begin_next_life() {
  ++life;
  finalizing_thread = 0;
  first_round_is_over = false;
  end_is_watched = false;
  watching = false;
  phase = Phase::open;
}

bool is_guarded(const Api& python) {
  void* interpreter = python.count_guards != nullptr ? python.main_interpreter() : nullptr;
  return interpreter != nullptr && python.count_guards(interpreter) > 0;
}

// From 3.15, registering a handler again makes Py_Finalize repeat its round. That is always done
// once, so that Python joins the threads that atexit handlers started.
bool needs_another_round(const Api& python) {
  return python.count_guards != nullptr &&
         (!first_round_is_over.exchange(true) || is_guarded(python));
}

bool register_handler(const Api& python);

void on_handler_dropped(Api::Object*) {
  const os::KeepLastError keep;
  const Api& python = *bound_api;
  if (python.is_finalizing() != 0) return;
  if (python.current_frame() != nullptr) {
    // Python code has called atexit._clear() or atexit._run_exitfuncs(), and goes on.
    watching = false;
    watch_interpreter(python);
    return;
  }
  if (needs_another_round(python)) {
    if (register_handler(python)) return;
    python.clear_error();
  }
  finalizing_thread = os::thread_id();
  phase = Phase::closing;
  if (const auto wait = closing_wait.load()) wait(python);
  phase = Phase::closed;
  wait_for_frame_readers();
}

// The atexit handler does nothing. It owns a capsule, whose destructor is on_handler_dropped().
bool register_handler(const Api& python) {
  constexpr int takes_no_arguments = 4;  // METH_NOARGS
  static constinit Api::MethodDefinition definition{
      "cuguard_teardown_gate", [](void*, void*) { return bound_api.load()->build_value(""); },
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
  const Api& python = *bound_api;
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
  // A Python signal handler raised this exception during the import, so the host must get it.
  watching = false;
  return -1;
}

}  // namespace

Phase current_phase(const Api& python) {
  // The flag stays set after Py_Finalize, until the next Py_Initialize.
  if (python.is_finalizing() != 0) {
    finalization_seen = true;
    return Phase::closed;
  }
  if (finalization_seen) {
    if (python.is_initialized() == 0 || python.is_finalizing() != 0) return Phase::closed;
    if (finalization_seen.exchange(false)) begin_next_life();
  }
  // A guard can still be taken after the gate has closed. Finalization then waits for its holder.
  const Phase now = phase;
  return now != Phase::open && is_guarded(python) ? Phase::open : now;
}

std::uint32_t interpreter_life() { return life; }

bool keeps_gil_access(const Api& python) {
  if (python.is_attached()) return true;
  // Only the finalizing thread can, until Py_Finalize frees its PyThreadState. If that thread is
  // not known, any thread with a state may try, and Python treats it as it does a daemon thread.
  const std::uint32_t finalizer = finalizing_thread;
  return python.own_thread_state() != nullptr && (finalizer == 0 || finalizer == os::thread_id());
}

void watch_interpreter(const Api& python) {
  if (current_phase(python) != Phase::open || watching) return;
  if (python.is_initialized() == 0 || watching.exchange(true)) return;
  const os::KeepLastError keep;
  if (python.add_pending_call(on_pending_call, nullptr) != 0) watching = false;
}

void set_closing_wait(void (*wait)(const Api&)) { closing_wait = wait; }

bool runs_python_code(const Api& python, unsigned long thread) {
  void* sys = python.import_module("sys");
  void* frames = sys != nullptr ? python.call_method(sys, "_current_frames", nullptr) : nullptr;
  void* found =
      frames != nullptr ? python.call_method(frames, "__contains__", "k", thread) : nullptr;
  const bool has_frames = found != nullptr && python.is_true(found) == 1;
  python.clear_error();
  for (void* object : {found, frames, sys}) python.release(object);
  return has_frames;
}

void forget_interpreter_at(const void* address) {
  const Api* python = bound_api;
  if (python == nullptr || !python->code.contains(reinterpret_cast<std::uintptr_t>(address)))
    return;
  bound_api = nullptr;
  finalization_seen = false;
  begin_next_life();
}

bool holds_gil() {
  const Api* python = bound_api;
  return python != nullptr && !python->layout->free_threaded && python->is_attached();
}

}  // namespace cuguard::python
