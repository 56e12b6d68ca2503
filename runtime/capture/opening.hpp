// The beginning of a capture.
#pragma once

#include "runtime/capture/captures.hpp"

namespace cuguard {
namespace capture {

// For a stream that is about to begin or join a capture, and for when it then does not.
Member new_member(CUstream stream);
void discard(const Member& member);

}  // namespace capture

namespace handlers {

CUresult begin_capture(Call& call);
CUresult begin_capture_to_graph(Call& call, CUstream stream, CUgraph graph);
CUresult begin_recapture(Call& call, CUstream stream, CUstreamCaptureMode mode, CUgraph graph,
                         CUgraphRecaptureCallback& callback, void*& data);

}  // namespace handlers
}  // namespace cuguard
