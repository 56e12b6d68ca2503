#include "context.hpp"

#include "api.hpp"
#include "capture.hpp"
#include "memory.hpp"
#include "queue.hpp"
#include "stream.hpp"

namespace fake {
namespace {

struct Primary {
  Context context;
  unsigned references = 0;
};

auto& primaries = *new std::map<CUdevice, Primary>;
auto& known_contexts = *new std::unordered_set<const void*>;
auto& spare_contexts = *new std::vector<Context*>;

Primary& primary_of(CUdevice device) {
  require_device(device);
  return primaries[device];
}

Context& activate(Context& context, CUdevice device, unsigned flags) {
  context = {.device = device, .flags = flags, .active = true, .id = next_id()};
  context.multiprocessors = device_multiprocessors;
  context.legacy_queue = std::make_shared<Queue>(context, false);
  context.legacy_stream = &create_stream(context.legacy_queue);
  known_contexts.insert(&context);
  return context;
}

void deactivate(Context& context) {
  drain(context);
  if (!std::exchange(context.active, false)) return;
  destroy_streams_of(context);
  destroy_events_of(context);
  destroy_execs_of(context);
  destroy_modules_of(context);
  destroy_arrays_of(context);
  destroy_memory_of(context);
}

Context& known_context(CUcontext handle) {
  require(known_contexts.contains(handle), CUDA_ERROR_INVALID_CONTEXT);
  return *reinterpret_cast<Context*>(handle);
}

Context* top_context() {
  const Thread& thread = this_thread();
  return thread.depth == 0 ? nullptr : thread.contexts[thread.depth - 1];
}

Context& if_active(Context& context) {
  require(context.active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return context;
}

}  // namespace

Context& current_context() {
  require(this_thread().needed == Rule::ordinary, CUDA_ERROR_NOT_PERMITTED);
  return if_active(required(top_context(), CUDA_ERROR_INVALID_CONTEXT));
}

Context& context_of(CUcontext handle) {
  return handle ? if_active(known_context(handle)) : current_context();
}

Context& create_context(CUdevice device, unsigned flags) {
  require_device(device);
  if (spare_contexts.empty()) spare_contexts.push_back(new Context);
  Context& context = *spare_contexts.back();
  spare_contexts.pop_back();
  return activate(context, device, flags);
}

Context& retain_primary_context(CUdevice device) {
  auto& [context, references] = primary_of(device);
  ++references;
  return context.active ? context : activate(context, device, context.flags);
}

void api::cuDevicePrimaryCtxRetain(CUcontext* out, CUdevice device) {
  require(out != nullptr);
  *out = retain_primary_context(device).handle();
}

void api::cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  auto& [context, references] = primary_of(device);
  if (references == 1) drain(context);  // Another thread may retain it during this wait.
  require(references > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (--references == 0) deactivate(context);
}

void api::cuDevicePrimaryCtxReset_v2(CUdevice device) {
  Context& context = primary_of(device).context;
  require(context.green_contexts == 0, CUDA_ERROR_NOT_PERMITTED);
  deactivate(context);
}

void api::cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags) {
  require(flags <= CU_CTX_FLAGS_MASK);
  primary_of(device).context.flags = flags;
}

void api::cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  const Context& context = primary_of(device).context;
  required(flags) = context.flags;
  required(active) = context.active;
}

void api::cuCtxCreate_v2(CUcontext* out, unsigned flags, CUdevice device) {
  require(out && flags <= CU_CTX_FLAGS_MASK);
  *out = create_context(device, flags).handle();
  api::cuCtxPushCurrent_v2(*out);
}

void api::cuCtxCreate_v3(CUcontext* out, CUexecAffinityParam*, int, unsigned flags,
                         CUdevice device) {
  api::cuCtxCreate_v2(out, flags, device);
}

void api::cuCtxCreate_v4(CUcontext* out, CUctxCreateParams*, unsigned flags, CUdevice device) {
  api::cuCtxCreate_v2(out, flags, device);
}

void api::cuCtxDestroy_v2(CUcontext handle) {
  require(handle != nullptr);
  Context& context = known_context(handle);
  require(context.active && !context.primary && &context != &primary_of(context.device).context,
          CUDA_ERROR_INVALID_CONTEXT);
  deactivate(context);
  spare_contexts.push_back(&context);
  if (top_context() == &context) --this_thread().depth;
}

void api::cuCtxAttach(CUcontext* out, unsigned flags) {
  require(out && flags == 0);
  ++current_context().attachments;
  *out = current_context().handle();
}

void api::cuCtxDetach(CUcontext handle) {
  Context& context = current_context();
  require(context.handle() == handle, CUDA_ERROR_INVALID_CONTEXT);
  if (&context == &primary_of(context.device).context) return;
  if (context.attachments == 0) return api::cuCtxDestroy_v2(handle);
  --context.attachments;
}

void api::cuCtxPushCurrent_v2(CUcontext handle) {
  require(handle != nullptr);
  Context& context = known_context(handle);
  Thread& thread = this_thread();
  require(thread.depth < thread.contexts.size(), CUDA_ERROR_OUT_OF_MEMORY);
  thread.contexts[thread.depth++] = &context;
}

void api::cuCtxPopCurrent_v2(CUcontext* out) {
  put_if_asked(out, required(top_context(), CUDA_ERROR_INVALID_CONTEXT).handle());
  --this_thread().depth;
}

void api::cuCtxSetCurrent(CUcontext handle) {
  if (handle) known_context(handle);
  if (top_context()) --this_thread().depth;
  if (handle) api::cuCtxPushCurrent_v2(handle);
}

void api::cuCtxGetCurrent(CUcontext* out) {
  required(out) = top_context() ? top_context()->handle() : nullptr;
}

void api::cuCtxGetDevice(CUdevice* out) { api::cuCtxGetDevice_v2(out, nullptr); }
void api::cuCtxGetDevice_v2(CUdevice* out, CUcontext of) {
  required(out) =
      (of ? known_context(of) : required(top_context(), CUDA_ERROR_INVALID_CONTEXT)).device;
}
void api::cuCtxGetFlags(unsigned* out) { required(out) = current_context().flags; }
void api::cuCtxSetFlags(unsigned flags) { current_context().flags = flags; }
void api::cuCtxGetId(CUcontext of, unsigned long long* out) { required(out) = context_of(of).id; }
void api::cuCtxSetLimit(CUlimit limit, size_t value) {
  forbid_as_unsafe();
  current_context().limits[limit] = value;
}
void api::cuCtxGetLimit(size_t* out, CUlimit of) { required(out) = current_context().limits[of]; }

void api::cuCtxGetApiVersion(CUcontext handle, unsigned* out) {
  context_of(handle);
  required(out) = 3020;
}

void api::cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  current_context();
  put_if_asked(least, 0);
  put_if_asked(greatest, greatest_priority);
}

void api::cuCtxSynchronize() { api::cuCtxSynchronize_v2(nullptr); }

void api::cuCtxSynchronize_v2(CUcontext handle) {
  Context& context = context_of(handle);
  forbid_during_any_capture(context);
  synchronize(end_of(context), context);
  trim_pools();
}

}  // namespace fake
