// Streams and events. Both belong to the context that was current when they were made.
#include "runtime/checks/handles/lifetime.hpp"

#include "runtime/checks/handles/handles.hpp"

namespace cuguard::handles {
namespace {

CUresult create_stream_in(Call& call, CUstream* stream, CUcontext context, unsigned flags) {
  return create_handle(call, Kind::stream, reinterpret_cast<void**>(stream), context, false,
                       [&](Record& record) {
                         record.as<StreamState>().blocking = (flags & CU_STREAM_NON_BLOCKING) == 0;
                       });
}

CUresult create_stream(Call& call, CUstream* stream, unsigned flags) {
  return create_stream_in(call, stream, driver::current_context(), flags);
}

CUresult create_green_stream(Call& call, CUstream* stream, CUgreenCtx context, unsigned flags) {
  return create_stream_in(call, stream, reinterpret_cast<CUcontext>(context), flags);
}

CUresult destroy_stream(Call& call, CUstream stream) {
  return destroy_handle(call, Kind::stream, stream);
}

// From CUDA 13.4 a checkpoint or restore can hand out streams, in CUcheckpointCustomStorageInfo.
void expect_unseen_streams(Call&) {
  if (driver::version() >= 13040) distrust_freed_addresses();
}

CUresult create_event(Call& call, CUevent* event, unsigned flags) {
  // Another process can tell when such an event goes.
  const bool is_shared = (flags & CU_EVENT_INTERPROCESS) != 0;
  return create_handle(
      call, Kind::event, reinterpret_cast<void**>(event), driver::current_context(), !is_shared,
      [&](Record& record) { record.as<EventState>().shared_between_processes = is_shared; });
}

CUresult import_event(Call& call, CUevent* event) {
  return create_event(call, event, CU_EVENT_INTERPROCESS);
}

CUresult destroy_event(Call& call, CUevent event) {
  return destroy_handle(call, Kind::event, event, [](Record& record) {
    return !record.as<EventState>().shared_between_processes;
  });
}

}  // namespace

void attend_to_streams_and_events(const Steps& steps) {
  steps.around<create_stream, cuStreamCreate, cuStreamCreateWithPriority>();
  steps.around<create_green_stream, cuGreenCtxStreamCreate>();
  steps.around<destroy_stream, cuStreamDestroy, cuStreamDestroy_v2>();
  steps.before<expect_unseen_streams, cuCheckpointProcessCheckpoint, cuCheckpointProcessRestore>();
  steps.around<create_event, cuEventCreate>();
  steps.around<import_event, cuIpcOpenEventHandle, cuEventCreateFromEGLSync>();
  steps.around<destroy_event, cuEventDestroy, cuEventDestroy_v2>();
}

}  // namespace cuguard::handles
