// The reports on captures that did not end well.
#pragma once

#include "runtime/state/captures.hpp"

namespace cuguard::capture {

// `call` tried to end the capture, and gave `result`.
void report_failure(Call& call, Capture& capture, CUresult result, bool from_driver);
// `site` is the call that cut it short, if any.
void report_abandoned(Capture& capture, const char* how, const CallSite& site);
// Names each withheld capture that can never be ended, once.
void report_endless_captures();

}  // namespace cuguard::capture
