// Catches the host's code when it asks for the GIL, by redirecting its imports of the
// functions that take it. Outside run_trapped() the replacements only pass the call on.
#pragma once

#include <absl/functional/function_ref.h>

#include "runtime/base/os/modules.hpp"
#include "runtime/python/api.hpp"

namespace cuguard::python {

void trap_gil_in(const os::Module& module, const Api& python);
void trap_gil_everywhere(const Api& python);

struct TrappedRun {
  std::atomic<int>* gil_claims;  // raised while the code waits for the GIL or holds it; may be null
  bool began_late;               // it began after Phase::open, so finalization does not wait for it
  // Asked when the code wants a GIL that it can no longer have.
  absl::FunctionRef<bool()> should_abandon;
};

// Runs `code`, and leaves it with a jump if it asks for a GIL that it can no longer have. Its
// frames are not unwound: they are usually noexcept, and their destructors would ask again.
void run_trapped(const Api& python, const TrappedRun& run, absl::FunctionRef<void()> code);

}  // namespace cuguard::python
