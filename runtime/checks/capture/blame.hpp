// Finding the call that invalidated a capture. The driver does not say, and the call may have
// succeeded, so each capture's status is read before and after a call.
#pragma once

#include "runtime/state/announcements.hpp"
#include "runtime/state/captures.hpp"

namespace cuguard::capture {

// The captures that are whole now. One found invalid is blamed on a call that was not seen.
std::vector<CapturePtr> whole_captures(const Call& call);
// The captures that nothing has been blamed for yet, without asking the driver.
std::vector<CapturePtr> unblamed_captures();

// Blames `call` for those of `suspects` that are invalid now.
void blame(const Call& call, CUresult result, const std::vector<CapturePtr>& suspects);
Culprit as_culprit(const Call& call, CUresult result);
// Takes effect unless there is evidence as good against another call.
void accuse(Capture& capture, Culprit culprit);

// Once for each capture, and only if it has a culprit. `ended` may be empty.
void report_invalidation(Capture& capture, const CallSite& ended);

// Lets the driver name a failing call that has no hook.
void note_logged_failure(const LoggedFailure& failure);

}  // namespace cuguard::capture
