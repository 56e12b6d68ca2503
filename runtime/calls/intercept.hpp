// Where the hooks enter the runtime.
#pragma once

#include <span>

#include "runtime/calls/entry_point.hpp"

namespace cuguard {

// `entry` is an element of `table`, and `function` is the driver's.
CUresult intercept(std::span<const EntryPoint> table, const EntryPoint& entry, void* function,
                   const Invocation& invocation);

// The registry can no longer be trusted: later calls pass through unchecked.
void stop_tracking();

}  // namespace cuguard
