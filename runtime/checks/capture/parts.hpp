#pragma once

#include "runtime/driver/steps.hpp"

namespace cuguard::capture {

void attend_to_closing(const Steps& steps);
void attend_to_cleanup(const Steps& steps);
void attend_to_hierarchy(const Steps& steps);

}  // namespace cuguard::capture
