// Follows memory, and what graphs and queued work name of it.
#pragma once

#include "runtime/driver/steps.hpp"

namespace cuguard::memory {

void attend(const Steps& steps);

}  // namespace cuguard::memory
