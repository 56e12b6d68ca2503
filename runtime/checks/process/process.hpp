// Calls that come in a forked child, or after CUDA has shut down.
#pragma once

#include "runtime/driver/steps.hpp"

namespace cuguard::process {

void attend(const Steps& steps);

}  // namespace cuguard::process
