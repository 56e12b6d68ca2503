// Events that a launched graph records and waits for, which carry proofs as a stream's do.
#pragma once

#include "runtime/driver/steps.hpp"
#include "runtime/state/order/device_model.hpp"

namespace cuguard {

void track_graph_events(const Steps& steps);

bool has_copy_node(CUgraphExec executable);

// A launch with events inside is two operations, and an event that is recorded partway covers only
// the first. So that event orders what the launch names, but does not prove the launch done.
// The first of these adds the first operation, if there is one. The second follows the second.
Point begin_graph_launch(DeviceModel& model, Timeline& timeline, CUgraphExec executable);
void end_graph_launch(DeviceModel& model, Timeline& timeline, CUgraphExec executable);

}  // namespace cuguard
