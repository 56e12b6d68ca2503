// Explains a call that failed because its handles belong to different contexts. The driver says
// only "invalid handle", and gives its reason in a log that few read.
#pragma once

#include "runtime/driver/steps.hpp"

namespace cuguard::wrong_context {

void attend(const Steps& steps);

}  // namespace cuguard::wrong_context
