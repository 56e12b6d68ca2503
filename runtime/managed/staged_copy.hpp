#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard::managed {

// The driver blocks in an asynchronous copy between two page-locked host buffers, which is what
// emulated memory is. This makes it two copies, through device memory, and neither blocks.
// `proceed` makes the host's own call, where that is not possible or not needed.
CUresult copy_through_device(const Call& call, absl::FunctionRef<CUresult()> proceed);

}  // namespace cuguard::managed
