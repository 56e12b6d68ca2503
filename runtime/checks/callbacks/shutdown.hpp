// The gate's side of Python's shutdown.
#pragma once

#include <absl/functional/function_ref.h>

#include "runtime/python/api.hpp"
#include "runtime/state/activity.hpp"

namespace cuguard::callbacks {

// Called at the first CUDA call of a process.
void watch_for_shutdown();

struct HostCodeRun {
  const char* what;    // "destructor", for a report
  Activity* activity;  // may be null
  bool began_late;     // after the gate began to close
  bool is_queued_work = false;
};

// Runs `code`. If it asks for a GIL that it can no longer have, it is reported and abandoned.
void run_under_gil_trap(const python::Api& api, const HostCodeRun& run,
                        absl::FunctionRef<void()> code);

}  // namespace cuguard::callbacks
