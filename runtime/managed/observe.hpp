// Tells the model what the host does. Nothing here is called until attention::ordering_streams is
// on.
#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard::managed {

// Surrounds every hooked call.
CUresult observe(Call& call, absl::FunctionRef<CUresult()> proceed);

}  // namespace cuguard::managed
