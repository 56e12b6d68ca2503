// Catches the host's code at the moment it asks for the GIL, by redirecting its imports of the
// functions that take it. Outside run_trapped() the replacements only pass the call on.
#pragma once

#include <absl/functional/function_ref.h>

#include "runtime/gate/activity.hpp"
#include "runtime/gate/python_api.hpp"
#include "runtime/os/modules.hpp"

namespace cuguard::gate {

void trap_gil_in(const os::Module& module, const PythonApi& python);
void trap_gil_everywhere(const PythonApi& python);

struct TrappedRun {
  const char* what;    // "destructor", for a report
  Activity* activity;  // told when the code claims the GIL; may be null
  bool began_late;     // after the gate began to close, so that nobody waits for it
};

// Runs `code`, and leaves it with a jump if it asks for a GIL that it can no longer have. Its
// frames are not unwound: they are usually noexcept, and their destructors would ask again.
void run_trapped(const PythonApi& python, const TrappedRun& run, absl::FunctionRef<void()> code);

}  // namespace cuguard::gate
