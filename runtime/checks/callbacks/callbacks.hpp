// Host functions, stream callbacks, host nodes and user objects' destructors reach the driver
// behind the gate, which keeps them from running once their library or interpreter has gone.
#pragma once

#include "runtime/driver/steps.hpp"

namespace cuguard::callbacks {

// Reports a driver call made from a callback. A wait that would never end is refused.
void validate(const Steps& steps);
void attend(const Steps& steps);

}  // namespace cuguard::callbacks
