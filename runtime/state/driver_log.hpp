// Listens to the driver's log, which drivers before CUDA 12.9 do not have.
#pragma once

#include <string>

#include "runtime/driver/steps.hpp"

namespace cuguard {

// Why the driver failed this call, which this thread has just made. Empty if it did not say.
std::string take_logged_reason(const Call& call);

void track_driver_log(const Steps& steps);

}  // namespace cuguard
