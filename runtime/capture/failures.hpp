// The reports on captures that did not end well.
#pragma once

#include "runtime/capture/captures.hpp"

namespace cuguard::capture {

// `call` tried to end the capture, and gave `result`.
void report_failure(Call& call, Capture& capture, CUresult result);
// `moment` is the call that cut it short, if any.
void report_abandoned(Capture& capture, const char* how, const Moment& moment);
// Says so if the capture is withheld and can never be ended.
void report_withheld(const Capture& capture);

}  // namespace cuguard::capture
