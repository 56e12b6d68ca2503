// The wording of the gate's findings. None of these throws or changes errno.
#pragma once

#include "runtime/checks/callbacks/gate.hpp"
#include "runtime/state/activity.hpp"

namespace cuguard::callbacks {

// Each of these three returns whether the verdict is to protect.
bool report_late_arrival(const RunningCallback& callback, Arrival arrival);
bool report_gil_request_after_shutdown(const char* what, bool is_queued_work);
bool report_unload_under_callback(const CodeSource& source, const Activity& callback);

void report_driver_call(const char* call_name);
void report_stall_in_driver(const Activity& callback, const Activity& wait, const char* call_name,
                            Stall stall, Seconds duration);
void report_stall_at_unload(const Activity& callback, Seconds duration);

}  // namespace cuguard::callbacks
