// Where the hooks enter the runtime.
#pragma once

#include <span>

#include "runtime/calls/entry_point.hpp"

namespace cuguard {

// `entry` is an element of `table`, and `function` is the driver's.
CUresult intercept(std::span<const EntryPoint> table, const EntryPoint& entry, void* function,
                   void* const* arguments);

// The registry can no longer be trusted: every later call goes to the driver untouched.
void stop_tracking();

}  // namespace cuguard
