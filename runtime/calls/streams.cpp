#include "runtime/calls/streams.hpp"

#include "runtime/attention.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/calls/contexts.hpp"
#include "runtime/calls/dead_handles.hpp"
#include "runtime/calls/lifetime.hpp"
#include "runtime/calls/stream_sync.hpp"
#include "runtime/capture/closing.hpp"
#include "runtime/driver.hpp"
#include "runtime/managed/streams.hpp"

namespace cuguard::handlers {
namespace {

[[gnu::noinline]] CUresult create_stream_in(Call& call, CUstream* stream, CUcontext context,
                                            unsigned flags) {
  return create_handle(call, Kind::stream, reinterpret_cast<void**>(stream), context, false,
                       [&](Record& record) {
                         record.as<StreamState>().blocking = (flags & CU_STREAM_NON_BLOCKING) == 0;
                       });
}

[[gnu::noinline]] CUresult retire_stream(Call& call, CUstream stream) {
  return destroy_handle(call, Kind::stream, stream, [](Record&) { return false; });
}

// With whatever the sync mode, the managed-memory model and the captures add to it.
[[gnu::noinline]] CUresult retire_stream_with_care(Call& call, CUstream stream) {
  const SyncOutcome sync = settings().sync_mode != 0 ? apply_sync_mode(stream) : SyncOutcome{};
  if (attention::on(attention::ordering_streams)) managed::stream_destroyed(stream, call.site());
  CUresult result = CUDA_SUCCESS;
  if (sync.unfinished && sync.unfinished->stream != nullptr) {
    const Death death = call.death();
    Registry registry(Kind::stream, stream);
    Record* record = registry.find_live(Kind::stream, stream);
    if (record == nullptr) return CUDA_ERROR_INVALID_HANDLE;
    registry.retire(*record, death);
  } else if (attention::on(attention::capturing)) {
    result = capture::destroy_member(call, stream, [&] { return retire_stream(call, stream); });
  } else {
    result = retire_stream(call, stream);
  }
  if (sync.unfinished) finish_in_background(*sync.unfinished);
  return sync.error != CUDA_SUCCESS ? sync.error : result;
}

}  // namespace

CUresult create_stream(Call& call, CUstream* stream, unsigned flags) {
  return create_stream_in(call, stream, driver::current_context(), flags);
}

CUresult create_green_stream(Call& call, CUstream* stream, CUgreenCtx context, unsigned flags) {
  return create_stream_in(call, stream, reinterpret_cast<CUcontext>(context), flags);
}

CUresult destroy_stream(Call& call, CUstream stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
    return call.forward();
  }
  return settings().sync_mode != 0 || attention::any() ? retire_stream_with_care(call, stream)
                                                       : retire_stream(call, stream);
}

// From CUDA 13.4 these can hand out streams, in CUcheckpointCustomStorageInfo.
CUresult checkpoint_or_restore(Call& call) {
  if (driver_version() >= 13040) distrust_freed_addresses();
  return call.forward();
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

}  // namespace cuguard::handlers
