// How the host's own pools reach cuguard: PyTorch's unchanged, and any other through cuguard.h.
#pragma once

#include "runtime/base/os/modules.hpp"

namespace cuguard {

// Call it for every module as it loads.
void hook_pytorch_allocator(const os::Module& module);

}  // namespace cuguard
