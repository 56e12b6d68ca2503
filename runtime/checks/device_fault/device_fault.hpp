// At a context's first sticky error, says what could have caused it.
#pragma once

#include "runtime/driver/steps.hpp"

namespace cuguard::device_fault {

void attend(const Steps& steps);

}  // namespace cuguard::device_fault
