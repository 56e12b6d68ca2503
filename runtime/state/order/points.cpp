#include "runtime/state/order/points.hpp"

#include <absl/cleanup/cleanup.h>
#include <fmt/core.h>

#include "runtime/python/lifecycle.hpp"
#include "runtime/state/bounded_wait.hpp"
#include "runtime/state/contexts.hpp"
#include "runtime/state/order/streams.hpp"

namespace cuguard {
namespace {

using Obstacle = std::optional<std::string>;

// An event that follows the work of a stream, which may be another thread's or destroyed.
class EventAfter {
 public:
  explicit EventAfter(StreamId id) {
    CUstream stream = nullptr;
    CUcontext context = nullptr;
    {
      const Locked<DeviceModel> model;
      Timeline* timeline = model->timelines.timeline_of(id);
      if (timeline == nullptr) return;
      context = static_cast<CUcontext>(timeline->context);
      if (!timeline->destroyed && key_of(timeline->stream) == timeline->key) {
        stream = timeline->stream;
        ++timeline->borrowers;
      }
    }
    const absl::Cleanup give_back = [&] {
      const Locked<DeviceModel> model;
      Timeline* timeline = model->timelines.timeline_of(id);
      if (stream != nullptr && timeline != nullptr) --timeline->borrowers;
    };
    if (may_be_ending(context)) return;
    const driver::CurrentContext current(context);
    if (!current.entered()) return;
    // A record that touched a capture would join or invalidate it.
    const bool is_harmless = stream != nullptr ? !is_captured(stream) && !is_shut_out(stream)
                                               : !slow_path::is_on(slow_path::capturing);
    if (is_harmless) event_ = driver::create_event_in(context);
    if (event_ != nullptr) {
      is_recorded_ =
          (stream != nullptr ? DRIVER(cuEventRecord)(event_, stream)
                             : DRIVER(cuCtxRecordEvent)(context, event_)) == CUDA_SUCCESS;
    }
  }
  ~EventAfter() {
    if (event_ != nullptr) DRIVER(cuEventDestroy_v2)(event_);
  }
  EventAfter(const EventAfter&) = delete;
  EventAfter& operator=(const EventAfter&) = delete;

  // Null if none could be recorded.
  CUevent get() const { return is_recorded_ ? event_ : nullptr; }

 private:
  // The legacy stream cannot be used while a blocking stream is captured.
  static bool is_shut_out(CUstream stream) {
    return stream == CU_STREAM_LEGACY && slow_path::is_on(slow_path::capturing) &&
           driver::capture_status(stream) != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  CUevent event_ = nullptr;
  bool is_recorded_ = false;
};

Obstacle wait_with(Point point, absl::FunctionRef<Obstacle(CUevent)> wait) {
  if (is_finished(point)) return std::nullopt;
  const driver::RelaxedCaptureMode relaxed;
  if (in_callback() || !relaxed.entered()) return "a callback cannot wait for a stream";
  const EventAfter event(point.stream);
  if (event.get() != nullptr) return wait(event.get());
  if (is_finished(point)) return std::nullopt;
  return "no event could be recorded after that work";
}

Obstacle as_obstacle(CUresult result) {
  if (result == CUDA_SUCCESS) return std::nullopt;
  return fmt::format("waiting failed with {}", driver::error_name(result));
}

}  // namespace

StreamId id_of(CUstream stream) {
  StreamId id = 0;
  with_timeline(stream, [&](DeviceModel&, Timeline& timeline) { id = timeline.id; });
  return id;
}

std::string stream_name(StreamId stream) {
  const Locked<DeviceModel> model;
  const Timeline* timeline = model->timelines.timeline_of(stream);
  return timeline != nullptr ? stream_name(timeline->stream, timeline->number)
                             : "a stream that has gone";
}

bool is_finished(Point point) {
  return !point || Locked<DeviceModel>()->timelines.is_finished(point);
}

bool will_follow(StreamId stream, Point point) {
  if (!point || point.stream == stream) return true;
  const Locked<DeviceModel> model;
  const Timeline* timeline = model->timelines.timeline_of(stream);
  return timeline == nullptr || model->timelines.will_follow(*timeline, point);
}

Obstacle make_stream_wait(CUstream waiter, Point point) {
  if (is_captured(waiter)) return "the stream is being captured";
  if (const Locked<DeviceModel> model;
      model->timelines.includes_blind_wait(model->timelines.end_of_everything())) {
    return "a stream is waiting for a value, so one more wait could deadlock";
  }
  return wait_with(point, [&](CUevent event) {
    return as_obstacle(DRIVER(cuStreamWaitEvent)(waiter, event, 0U));
  });
}

Obstacle make_host_wait(Point point) {
  return wait_with(point, [](CUevent event) {
    for (BoundedWait wait(python::holds_gil());; wait.pause()) {
      const CUresult state = DRIVER(cuEventQuery)(event);
      if (state != CUDA_ERROR_NOT_READY) return as_obstacle(state);
      if (Obstacle obstacle = wait.obstacle()) return obstacle;
    }
  });
}

}  // namespace cuguard
