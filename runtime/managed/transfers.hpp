#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard::managed {

// A copy or set holds the GPU only if it touches managed memory. Its blocking form is fully
// synchronous, and so a proof, if it touches managed or host memory.
CUresult transfer(Call& call, absl::FunctionRef<CUresult()> proceed);

}  // namespace cuguard::managed
