// Names what breaks a stream capture, and keeps a failing capture from crashing the driver.
#pragma once

#include "runtime/driver/steps.hpp"

namespace cuguard::capture {

void attend(const Steps& steps);

}  // namespace cuguard::capture
