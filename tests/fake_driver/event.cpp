#include "event.hpp"

#include <cstring>
#include <random>

#include "api.hpp"
#include "memory.hpp"
#include "pool.hpp"
#include "stream.hpp"

namespace fake {
namespace {

auto& event_pool = *new Pool<Event, CUevent>;

void destroy_event(Event& event) {
  event.context->events.erase(&event);
  event_pool.destroy(event);
}

Event& uncaptured_event(CUevent handle) {
  Event& event = event_of(handle);
  if (!event.capture) return event;
  require(!event.capture->ended);
  break_capture(*event.capture, CUDA_ERROR_CAPTURED_EVENT);
}

// An interprocess handle holds no more than this mark of the process that made it.
unsigned mark_of_this_process() {
  static const unsigned mark = std::random_device()();
  return mark;
}

}  // namespace

Event& event_of(CUevent handle) {
  require(handle != nullptr, CUDA_ERROR_INVALID_HANDLE);
  Event& event = crash_unless(event_pool.find(handle));
  event.context->require_no_fault();
  return event;
}

void record(Event& event, Queue& queue) {
  event.capture = nullptr;
  event.recorded = true;
  if (event.timed) {
    event.time = std::make_shared<std::chrono::steady_clock::time_point>();
    queue.submit([time = event.time] {
      *time = std::chrono::steady_clock::now();
      return true;
    });
  }
  event.point = end_of(queue);
}

void destroy_events_of(Context& context) {
  while (!context.events.empty()) destroy_event(**context.events.begin());
}

void api::cuEventCreate(CUevent* out, unsigned flags) {
  Context& context = current_context().whole();
  context.require_no_fault();
  require(out && flags < 2 * CU_EVENT_INTERPROCESS);
  require((flags & CU_EVENT_INTERPROCESS) == 0 || (flags & CU_EVENT_DISABLE_TIMING) != 0);
  Event& event = event_pool.create();
  event.context = &context;
  event.timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
  event.exportable = (flags & CU_EVENT_INTERPROCESS) != 0;
  context.events.insert(&event);
  *out = event_pool.handle(event);
}

void api::cuIpcGetEventHandle(CUipcEventHandle* out, CUevent handle) {
  require(event_of(handle).exportable, CUDA_ERROR_INVALID_HANDLE);
  const unsigned mark = mark_of_this_process();
  required(out) = {};
  std::memcpy(out, &mark, sizeof mark);
}

void api::cuIpcOpenEventHandle(CUevent* out, CUipcEventHandle shared) {
  const unsigned mark = mark_of_this_process();
  require(std::memcmp(&shared, &mark, sizeof mark) != 0, CUDA_ERROR_INVALID_CONTEXT);
  api::cuEventCreate(out, CU_EVENT_DISABLE_TIMING);
}

void api::cuEventDestroy_v2(CUevent handle) { destroy_event(event_of(handle)); }

void api::cuEventRecord(CUevent handle, CUstream stream) {
  api::cuEventRecordWithFlags(handle, stream, CU_EVENT_RECORD_DEFAULT);
}

void api::cuEventRecordWithFlags(CUevent handle, CUstream stream_handle, unsigned flags) {
  Event& event = event_of(handle);
  Stream& stream = usable_stream(stream_handle);
  require(flags <= CU_EVENT_RECORD_EXTERNAL);
  require(stream.context().is_part_of(*event.context), CUDA_ERROR_INVALID_HANDLE,
          "CU_EVENT_RECORD_EXTERNAL flag is not set and event did not come from expected device "
          "context");
  if (flags == CU_EVENT_RECORD_EXTERNAL) {
    require(stream.capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    capture_action(stream, event_action(CU_GRAPH_NODE_TYPE_EVENT_RECORD, handle));
  } else if (stream.capture) {
    event.capture = stream.capture;
    event.frontier = stream.frontier;
  } else {
    follow_legacy_rules(*stream.queue);
    record(event, *stream.queue);
  }
}

void api::cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned flags) {
  Stream& stream = usable_stream(stream_handle);
  const Event& event = event_of(handle);
  require(flags <= CU_EVENT_WAIT_EXTERNAL);
  if (flags == CU_EVENT_WAIT_EXTERNAL) {
    require(stream.capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    capture_action(stream, event_action(CU_GRAPH_NODE_TYPE_WAIT_EVENT, handle));
  } else if (event.capture) {
    join_capture(stream, event.capture, event.frontier);
  } else if (stream.capture) {
    if (event.recorded) break_capture(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  } else {
    follow_legacy_rules(*stream.queue);
    wait_in_queue(*stream.queue, event.point);
  }
}

void api::cuEventQuery(CUevent handle) {
  const Event& event = uncaptured_event(handle);
  forbid_as_unsafe();
  query(event.point, *event.context);
}

void api::cuEventSynchronize(CUevent handle) {
  const Event& event = uncaptured_event(handle);
  forbid_as_unsafe();
  synchronize(Point(event.point), *event.context);  // A copy: the event may go during the wait.
  trim_pools();
}

void api::cuEventElapsedTime_v2(float* out, CUevent start_handle, CUevent end_handle) {
  const Event& start = uncaptured_event(start_handle);
  const Event& end = uncaptured_event(end_handle);
  require(start.time && end.time, CUDA_ERROR_INVALID_HANDLE);
  require(start.point.reached() && end.point.reached(), CUDA_ERROR_NOT_READY);
  required(out) = std::chrono::duration<float, std::milli>(*end.time - *start.time).count();
}

void api::cuCtxRecordEvent(CUcontext context_handle, CUevent handle) {
  Context& context = context_of(context_handle);
  Event& event = event_of(handle);
  forbid_during_any_capture(context);
  const auto queue = std::make_shared<Queue>(context, false);
  wait_in_queue(*queue, end_of(context));
  record(event, *queue);
}

void api::cuCtxWaitEvent(CUcontext context_handle, CUevent handle) {
  Context& context = context_of(context_handle);
  const Event& event = uncaptured_event(handle);
  forbid_during_any_capture(context);
  for (const Stream* stream : context.streams) wait_in_queue(*stream->queue, event.point);
  wait_in_context(context, event.point);
}

}  // namespace fake
