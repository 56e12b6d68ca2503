// The ways in which a capture stops: its end, the destroy of its origin, the end of its context,
// and the end of the process.
#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard {
namespace capture {

// `stream` may be capturing, and `destroy` would pass its destroy to the driver.
CUresult destroy_member(Call& call, CUstream stream, absl::FunctionRef<CUresult()> destroy);

void prepare_for_context_end(Call& call, CUcontext context);
// Only the `certain` end of a context that is not green is known to free its captures' graphs.
void context_ended(Call& call, CUcontext context, bool certain, bool is_green);

void report_unfinished();

}  // namespace capture

namespace handlers {

CUresult end_capture(Call& call, CUstream stream, CUgraph* graph);

}  // namespace handlers
}  // namespace cuguard
