// The order of the work in the process's streams, and how much of it the host knows to be done.
// It is followed while slow_path::ordering_streams is set.
#pragma once

#include <optional>

#include "runtime/driver/steps.hpp"
#include "runtime/state/order/device_model.hpp"

namespace cuguard {

// The stream's latest operation, unless the host has proof that it is done.
std::optional<CallSite> unsynchronized_work(CUstream stream);
// Take the proof before waiting for the stream, and hand it in if the wait succeeds.
Clock proof_for(CUstream stream);
void prove_done(const Clock& proof);

// Whether the call returns only once its stream is idle: a blocking copy or set that touches
// managed or host memory.
bool is_fully_synchronous(const Call& call);

// What goes into such a stream does not run, and so has no place on its timeline.
bool is_captured(CUstream stream);

using TimelineWork = absl::FunctionRef<void(DeviceModel&, Timeline&)>;
// Runs `work` with the model locked, unless the stream is unknown. The timeline is made if need be.
void with_timeline(CUstream stream, TimelineWork work);
// The same, unless the stream is captured.
void with_running_timeline(CUstream stream, TimelineWork work);

// Also for a check that ends a stream for the host, but puts off the driver's cuStreamDestroy.
void note_stream_destroyed(Call& call, CUstream stream);

void track_stream_order(const Steps& steps);

}  // namespace cuguard
