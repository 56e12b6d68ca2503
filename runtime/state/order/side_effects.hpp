// Order that calls give as a side effect. None of it is proof on a limited device, but a race that
// ignored it would be an invented one.
#pragma once

#include "runtime/driver/steps.hpp"

namespace cuguard {

// Its steps must lie outside those that queue operations.
void track_side_effects(const Steps& steps);

}  // namespace cuguard
