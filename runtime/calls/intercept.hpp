// Where the hooks enter the runtime.
#pragma once

#include <span>

#include "runtime/calls/entry_point.hpp"

namespace cuguard {

// `entry` is an element of `table`, and `function` is the driver's.
CUresult intercept(std::span<const EntryPoint> table, const EntryPoint& entry, void* function,
                   const Invocation& invocation);

// The registry can no longer be trusted: later calls pass through unchecked. The log says so, and
// the run fails under CUGUARD_ERROR_EXITCODE. `reason` is plain ASCII without quotes or
// backslashes.
void stop_tracking(const char* reason);

}  // namespace cuguard
