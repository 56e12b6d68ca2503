#include "policy/capture_end.hpp"

namespace cuguard {

CaptureEnd plan_capture_end(const CaptureFacts& facts) {
  if (facts.invalid || facts.wrong_thread) {
    return facts.fragile ? CaptureEnd::withhold : CaptureEnd::forward;
  }
  const bool would_fail = facts.abandoned || facts.unjoined;
  const bool must_keep_graph = (would_fail && facts.fragile) || (facts.abandoned && facts.nested);
  return facts.cancelled || must_keep_graph ? CaptureEnd::end_intact : CaptureEnd::forward;
}

}  // namespace cuguard
