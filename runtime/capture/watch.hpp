// Follows captures from their beginning: forks, joins, operations and what invalidates them.
#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard {
namespace capture {

// Surrounds every hooked call while any capture is in progress.
CUresult watch(Call& call, absl::FunctionRef<CUresult()> proceed);

// By the driver's word, or by our own records if it gives none.
bool is_capturing(CUstream stream);

}  // namespace capture

namespace handlers {

CUresult begin_capture(Call& call);
CUresult begin_capture_to_graph(Call& call, CUstream stream, CUgraph graph);
CUresult begin_recapture(Call& call, CUstream stream, CUstreamCaptureMode mode, CUgraph graph);

}  // namespace handlers
}  // namespace cuguard
