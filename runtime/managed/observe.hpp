// Tells the model what the host does. Nothing here is called until a limited device is in use.
#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard::managed {

// Surrounds every hooked call.
CUresult observe(Call& call, absl::FunctionRef<CUresult()> proceed);

}  // namespace cuguard::managed
