// Events that a launched graph records and waits for, which carry proofs as a stream's do.
#pragma once

#include "runtime/driver/steps.hpp"
#include "runtime/state/order/device_model.hpp"

namespace cuguard {

void track_graph_events(const Steps& steps);

// Before and after a graph launch is added to `timeline`.
void wait_for_graph_events(DeviceModel& model, Timeline& timeline, CUgraphExec executable);
void record_graph_events(DeviceModel& model, Timeline& timeline, CUgraphExec executable);

}  // namespace cuguard
