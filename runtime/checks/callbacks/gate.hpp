// Every function that the driver calls back passes through here, and runs when and where the
// driver calls it unless its interpreter or its library has gone.
#pragma once

#include <absl/functional/function_ref.h>

#include "runtime/checks/callbacks/code_sources.hpp"
#include "runtime/driver/call.hpp"

namespace cuguard::callbacks {

struct RunningCallback {
  const char* what;      // "destructor", "host function", "stream callback"
  const Callee* callee;  // null when memory ran out: the callback runs unjudged
  const char* history_label;
  const CallSite* history;
  bool is_queued_work = false;
};

void pass_through_gate(const RunningCallback& callback, absl::FunctionRef<void()> call);

// Non-null while this thread runs a callback.
inline constinit thread_local const RunningCallback* running_callback = nullptr;
// The key of the stream whose host function this thread is running, or 0 if that is not known.
inline constinit thread_local StreamKey blocked_stream = 0;

// What to give the driver in place of the host's function. The data argument is not touched and
// nothing needs freeing, so the trampoline may be captured, cloned and run any number of times.
CUhostFn guard(CUhostFn function);
CUstreamCallback guard(CUstreamCallback callback);
// The host's own function, for a query. Any other pointer comes back as it is.
CUhostFn unguard(CUhostFn function);

// Host functions that the driver may yet run. One in a graph counts for good.
inline constinit std::atomic<std::uint64_t> pending_host_functions{0};

// Surrounds a call that blocks until queued work is done, so that a callback which in turn waits
// for this thread can be reported.
CUresult wait_under_watchdog(Call& call);

}  // namespace cuguard::callbacks
