// Streams and events. Both belong to the context that was current when they were made.
#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard::handlers {

CUresult create_stream(Call& call, CUstream* stream, unsigned flags);
CUresult create_green_stream(Call& call, CUstream* stream, CUgreenCtx context, unsigned flags);
CUresult destroy_stream(Call& call, CUstream stream);
CUresult checkpoint_or_restore(Call& call);

CUresult create_event(Call& call, CUevent* event, unsigned flags);
// From another process, or from EGL.
CUresult import_event(Call& call, CUevent* event);
CUresult destroy_event(Call& call, CUevent event);

}  // namespace cuguard::handlers
