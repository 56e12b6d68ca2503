// Every function that the driver calls back passes through here, and runs when and where the
// driver calls it unless its interpreter or its library has gone.
#pragma once

#include <cstdint>

#include "runtime/cuda.hpp"
#include "runtime/stacks/call_site.hpp"

namespace cuguard::gate {

// Called at the first intercepted call of a process. Until then the gate does nothing.
void notice_driver_use();

// A user object's destructor, ready to be run. It holds nothing that needs freeing.
struct Destructor {
  CUhostFn function = nullptr;
  void* data = nullptr;
  const struct Callee* callee = nullptr;  // which library or interpreter the function belongs to
};

Destructor admit_destructor(CUhostFn function, void* data);
void run_destructor(const Destructor& destructor, const CallSite& created);

// What to give the driver in place of the host's function. The data argument is not touched and
// nothing needs freeing, so the trampoline may be captured, cloned and run any number of times.
CUhostFn guard_host_function(CUhostFn function);
CUstreamCallback guard_stream_callback(CUstreamCallback callback);
// The host's own function, for a query. Any other pointer comes back as it is.
CUhostFn unguard_host_function(CUhostFn function);

// Non-null while this thread runs a callback. Every hook reads it.
extern constinit thread_local const struct RunningCallback* running_callback;

// The key of the stream whose host function this thread is running, or 0 if that is not known.
extern constinit thread_local std::uintptr_t blocked_stream;

// For a hook that found `running_callback` set.
void report_driver_call(const char* call_name);

// Brackets a driver call that blocks until queued work is done, so that a callback which waits
// for this thread can be reported. Nearly free while the process has no callbacks.
class DriverWait {
 public:
  // `stream` is the key of the stream that the call drains, or 0.
  explicit DriverWait(const char* call_name, std::uintptr_t stream = 0);
  ~DriverWait();
  DriverWait(const DriverWait&) = delete;
  DriverWait& operator=(const DriverWait&) = delete;

 private:
  bool counted_ = false;
  struct Activity* activity_ = nullptr;
};

// Whether this thread holds the GIL. Async-signal-safe.
bool holds_interpreter_lock();
// Whether a callback on another thread needs the GIL in order to finish. Async-signal-safe.
bool python_callback_is_running();

}  // namespace cuguard::gate
