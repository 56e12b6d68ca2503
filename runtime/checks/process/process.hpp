// Calls that come in a forked child, or after CUDA has shut down.
#pragma once

#include "runtime/driver/steps.hpp"

namespace cuguard::process {

void attend(const Steps& steps);

// For the hooks of abort and assert. The C library's own aborts, which may hold the heap's lock, do
// not come this way.
void before_abort();

}  // namespace cuguard::process
