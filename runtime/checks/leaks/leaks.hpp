// Lists what is still alive at exit, one finding for each kind of handle and place of creation.
#pragma once

#include "runtime/driver/steps.hpp"

namespace cuguard::leaks {

void attend(const Steps& steps);

}  // namespace cuguard::leaks
