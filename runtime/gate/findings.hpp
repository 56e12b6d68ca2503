// The wording of the gate's findings. None of these throws or changes errno.
#pragma once

#include "policy/teardown.hpp"
#include "runtime/gate/activity.hpp"
#include "runtime/gate/callback.hpp"

namespace cuguard::gate {

void report_late_arrival(const RunningCallback& callback, Arrival arrival);
void report_gil_request_after_shutdown(const char* what, bool is_queued_work);
void report_unload_under_callback(const Origin& origin, const Activity& callback);

void report_stall_in_driver(const Activity& callback, const Activity& wait, const char* call_name,
                            Stall stall, Seconds duration);
void report_stall_at_unload(const Activity& callback, Seconds duration);

}  // namespace cuguard::gate
