#pragma once

#include "policy/settings.hpp"

namespace cuguard {

// Read from the environment on first use, which is also when bad values are named.
const Settings& settings();

}  // namespace cuguard
