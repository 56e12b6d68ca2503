// Keeps the registry of handles, and keeps handles that are certainly dead away from the driver.
#pragma once

#include "runtime/driver/steps.hpp"

namespace cuguard::handles {

void validate(const Steps& steps);
void attend(const Steps& steps);

// The host can now create handles unseen, so only an address that a placeholder occupies is
// certainly dead.
void distrust_freed_addresses();

}  // namespace cuguard::handles
