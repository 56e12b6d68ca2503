#pragma once

#include <chrono>

namespace cuguard::os {

// A sleep that leaves errno alone and at which the thread cannot be cancelled. It may end early.
void pause_for(std::chrono::microseconds duration);

}  // namespace cuguard::os
