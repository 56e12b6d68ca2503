// The order of the work in the process's streams, and how much of it the host knows to be done.
// It is followed while slow_path::ordering_streams is set.
#pragma once

#include <optional>

#include "runtime/driver/own_calls.hpp"
#include "runtime/driver/steps.hpp"
#include "runtime/state/captures.hpp"
#include "runtime/state/order/device_model.hpp"

namespace cuguard {

struct UnsynchronizedWork {
  CallSite queued;  // the latest
  // All that is left is a host function that has begun, which may have told the program so.
  bool may_have_signalled;
};
// Nothing if the host has proof that the stream's work is done.
std::optional<UnsynchronizedWork> unsynchronized_work(CUstream stream);
// Take the proof before waiting for the stream, and hand it in if the wait succeeds.
Clock proof_for(CUstream stream);
// The work that a synchronize or query asks about.
Clock work_asked_about(const Call& call);
void prove_done(const Clock& proof);

// Whether the call returns only once its stream is idle: a blocking copy or set that touches
// managed or host memory.
bool is_fully_synchronous(const Call& call);

// False if the stream is unknown. `context` is that of a default stream, and otherwise null.
bool make_timeline(CUstream stream, CUcontext context);

// Runs `work(DeviceModel&, Timeline&)` with the model locked, and returns true, unless the stream
// is unknown. The timeline is made if need be.
template <class Work>
bool with_timeline(CUstream stream, Work work) {
  const StreamKey key = key_of(stream);
  CUcontext context = is_default_stream(stream) ? driver::current_context() : nullptr;
  do {
    const ChangingModel model;
    if (Timeline* timeline = model->timelines.timeline_of(key, context)) [[likely]] {
      work(*model, *timeline);
      return true;
    }
  } while (make_timeline(stream, context));
  return false;
}

// The same, unless the stream is captured.
template <class Work>
void with_running_timeline(CUstream stream, Work work) {
  if (!is_captured(stream)) with_timeline(stream, work);
}

// Also for a check that ends a stream for the host, but puts off the driver's cuStreamDestroy.
void note_stream_destroyed(Call& call, CUstream stream);

void track_stream_order(const Steps& steps);

}  // namespace cuguard
