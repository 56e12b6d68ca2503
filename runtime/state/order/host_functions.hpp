// A host function proves the work before it done, and holds back the work after it.
#pragma once

#include "runtime/driver/steps.hpp"

namespace cuguard {

void track_host_functions(const Steps& steps);

// Runs any host function. One that has no place on a timeline is a node of a graph, inside which
// the model does not see, so it finds all emulated memory open.
void run_host_function(absl::FunctionRef<void()> function);

}  // namespace cuguard
