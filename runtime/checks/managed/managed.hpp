// Managed memory on a limited device: explains or heals the host's faults in it, and emulates such
// a device on a full one. An emulated device gets pinned host pages, which the GPU goes on using
// while they are closed to the processor.
#pragma once

#include "runtime/driver/steps.hpp"

namespace cuguard::managed {

void attend(const Steps& steps);

}  // namespace cuguard::managed
