#include "stream.hpp"

#include <algorithm>
#include <cstdlib>
#include <unordered_map>

#include "api.hpp"
#include "memory.hpp"
#include "settings.hpp"

namespace fake {
namespace {

// As in the real driver, a handle is a small block of the heap, apart from the stream itself.
constexpr std::size_t handle_size = 24;
auto& streams_by_handle = *new std::unordered_map<CUstream, std::unique_ptr<Stream>>;

bool is_default_stream(CUstream handle) {
  return !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

void destroy_stream(Stream& stream) {
  leave_capture(stream);
  limited::revert_attachments(stream.queue->id, stream.queue->history);
  stream.context().streams.erase(&stream);
  CUstream handle = stream.handle;
  streams_by_handle.erase(handle);
  std::free(handle);
}

Stream& created_stream(CUstream handle) {
  const auto found = streams_by_handle.find(handle);
  return crash_unless(found != streams_by_handle.end() ? found->second.get() : nullptr);
}

bool is_detached(const Stream& stream) {
  return !stream.context().active && driver_version() >= 13010;
}

Stream& uncaptured(CUstream handle) {
  Stream& stream = stream_with_legacy_check(handle);
  if (stream.capture) break_capture(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return stream;
}

}  // namespace

Stream& create_stream(std::shared_ptr<Queue> queue) {
  auto* handle = static_cast<CUstream>(std::calloc(1, handle_size));
  if (!handle) throw std::bad_alloc();
  Stream& stream = *(streams_by_handle[handle] = std::make_unique<Stream>());
  stream.handle = handle;
  stream.queue = std::move(queue);
  stream.context().streams.insert(&stream);
  return stream;
}

CUstream create_host_stream(Context& context, unsigned flags, int priority) {
  context.require_no_fault();
  // A context makes its streams in batches, and waits for all running work to make another.
  if (context.streams.size() >= context.stream_capacity) {
    context.stream_capacity += streams_in_a_batch;
    wait_without_proof(context);
  }
  Stream& stream = create_stream(std::make_shared<Queue>(context, flags == CU_STREAM_DEFAULT));
  stream.priority = std::clamp(priority, greatest_priority, 0);
  return stream.handle;
}

void destroy_streams_of(Context& context) {
  while (!context.streams.empty()) destroy_stream(**context.streams.begin());
}

Stream& stream_of(CUstream handle) {
  if (!is_default_stream(handle)) {
    Stream& stream = created_stream(handle);
    require(!is_detached(stream), CUDA_ERROR_STREAM_DETACHED);
    require(stream.context().active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    stream.context().require_no_fault();
    return stream;
  }
  Context& context = current_context();
  context.require_no_fault();
  const Thread& thread = this_thread();
  const bool per_thread = handle ? handle == CU_STREAM_PER_THREAD : thread.call->entry.per_thread;
  if (!per_thread) return *context.legacy_stream;
  Stream*& stream = context.per_thread_streams[thread.id];
  if (!stream) stream = &create_stream(std::make_shared<Queue>(context, true));
  return *stream;
}

Stream& stream_with_legacy_check(CUstream handle) {
  Stream& stream = stream_of(handle);
  if (stream.is_legacy()) forbid_during_blocking_capture(stream.context());
  return stream;
}

Stream& usable_stream(CUstream handle) {
  Stream& stream = stream_with_legacy_check(handle);
  if (stream.capture) require_valid(*stream.capture);
  return stream;
}

Queue& uncaptured_queue(CUstream handle) {
  Queue& queue = *uncaptured(handle).queue;
  follow_legacy_rules(queue);
  return queue;
}

void submit(Stream& stream, const Action& action) {
  if (stream.capture) return capture_action(stream, action);
  follow_legacy_rules(*stream.queue);
  perform(*stream.queue, action);
}

void api::cuStreamCreate(CUstream* out, unsigned flags) {
  api::cuStreamCreateWithPriority(out, flags, 0);
}

void api::cuStreamCreateWithPriority(CUstream* out, unsigned flags, int priority) {
  Context& context = current_context();
  require(out && flags <= CU_STREAM_NON_BLOCKING);
  *out = create_host_stream(context, flags, priority);
}

void api::cuStreamDestroy_v2(CUstream handle) {
  require(!is_default_stream(handle), CUDA_ERROR_INVALID_HANDLE);
  Stream& stream = created_stream(handle);
  destroy_stream(is_detached(stream) ? stream : stream_of(handle));
}

void api::cuStreamQuery(CUstream handle) {
  const Stream& stream = uncaptured(handle);
  forbid_as_unsafe();
  query(end_of(*stream.queue), stream.context());
}

void api::cuStreamSynchronize(CUstream handle) {
  const Stream& stream = uncaptured(handle);
  forbid_as_unsafe();
  synchronize(end_of(*stream.queue), stream.context());
  trim_pools();
}

void api::cuStreamAddCallback(CUstream handle, CUstreamCallback callback, void* data,
                              unsigned flags) {
  require(callback && flags == 0);
  submit_host_function(uncaptured_queue(handle),
                       [=](CUresult status) { callback(handle, status, data); });
}

void api::cuStreamGetId(CUstream handle, unsigned long long* out) {
  required(out) = uncaptured(handle).queue->id;
}

void api::cuStreamGetDevice(CUstream handle, CUdevice* out) {
  required(out) = uncaptured(handle).context().device;
}

void api::cuStreamGetCtx(CUstream handle, CUcontext* out) {
  required(out) = usable_stream(handle).context().handle();
}

void api::cuStreamGetFlags(CUstream handle, unsigned* out) {
  const Stream& stream = uncaptured(handle);
  required(out) =
      stream.queue->blocking || stream.is_legacy() ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
}

void api::cuStreamGetPriority(CUstream handle, int* out) {
  required(out) = usable_stream(handle).priority;
}

void api::cuStreamGetAttribute(CUstream handle, CUstreamAttrID id, CUstreamAttrValue* out) {
  required(out) = stream_of(handle).attributes[id];
}

void api::cuStreamSetAttribute(CUstream handle, CUstreamAttrID id, const CUstreamAttrValue* value) {
  stream_of(handle).attributes[id] = required(value);
}

void api::cuStreamCopyAttributes(CUstream to, CUstream from) {
  stream_of(to).attributes = stream_of(from).attributes;
}

}  // namespace fake
