// Follows captures in progress: forks, joins, operations and what invalidates them.
#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard::capture {

// Surrounds every hooked call while any capture is in progress.
CUresult watch(Call& call, absl::FunctionRef<CUresult()> proceed);

// By the driver's word, or by our own records if it gives none.
bool is_capturing(CUstream stream);

}  // namespace cuguard::capture
