// Catches graphs and queued work that outlive the memory, code or events that they name.
#pragma once

#include "runtime/driver/steps.hpp"

namespace cuguard::memory {

// The steps that judge a call, outside those of the state.
void validate(const Steps& steps);
// The steps that must come between those and the driver.
void attend(const Steps& steps);

}  // namespace cuguard::memory
