// A green context is a share of a primary context. Its streams outlive it, and then answer
// CONTEXT_IS_DESTROYED. From CUDA 13.1 they answer STREAM_DETACHED, and can be destroyed.
#include <algorithm>

#include "api.hpp"
#include "context.hpp"
#include "queue.hpp"
#include "settings.hpp"
#include "stream.hpp"

namespace fake {
namespace {

constexpr unsigned partition_size = 8;

// One address serves as both kinds of handle.
CUgreenCtx green_handle(Context& context) {
  return context.primary ? reinterpret_cast<CUgreenCtx>(&context) : nullptr;
}

Context& green_context(CUgreenCtx handle) {
  require(handle != nullptr);
  Context& context = context_of(reinterpret_cast<CUcontext>(handle));
  require(context.primary != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  return context;
}

CUdevResource share_of(unsigned multiprocessors, CUdevResourceType type = CU_DEV_RESOURCE_TYPE_SM) {
  require(type == CU_DEV_RESOURCE_TYPE_SM, CUDA_ERROR_INVALID_RESOURCE_TYPE);
  CUdevResource resource{.type = type};
  resource.sm = {multiprocessors, partition_size, partition_size};
  return resource;
}

}  // namespace

void api::cuDeviceGetDevResource(CUdevice device, CUdevResource* out, CUdevResourceType type) {
  require_device(device);
  required(out) = share_of(device_multiprocessors, type);
}

void api::cuCtxGetDevResource(CUcontext handle, CUdevResource* out, CUdevResourceType type) {
  required(out) = share_of(context_of(handle).multiprocessors, type);
}

void api::cuGreenCtxGetDevResource(CUgreenCtx handle, CUdevResource* out, CUdevResourceType type) {
  required(out) = share_of(green_context(handle).multiprocessors, type);
}

void api::cuDevSmResourceSplitByCount(CUdevResource* groups, unsigned* count,
                                      const CUdevResource* input, CUdevResource* remaining,
                                      unsigned, unsigned least) {
  const unsigned total = required(input).sm.smCount;
  require(count && least <= total);
  const unsigned each =
      (std::max(least, 1U) + partition_size - 1) / partition_size * partition_size;
  *count = groups ? std::min(*count, total / each) : total / each;
  if (groups) std::fill_n(groups, *count, share_of(each));
  put_if_asked(remaining, share_of(total - *count * each));
}

// A description cannot be freed, so it is no more than its number of multiprocessors.
void api::cuDevResourceGenerateDesc(CUdevResourceDesc* out, CUdevResource* parts, unsigned count) {
  require(parts && count > 0);
  std::uintptr_t total = 0;
  for (unsigned index = 0; index < count; ++index) total += parts[index].sm.smCount;
  required(out) = reinterpret_cast<CUdevResourceDesc>(total);
}

void api::cuGreenCtxCreate(CUgreenCtx* out, CUdevResourceDesc share, CUdevice device,
                           unsigned flags) {
  require(out && share && flags == CU_GREEN_CTX_DEFAULT_STREAM);
  Context& context = create_context(device, 0);
  context.primary = &retain_primary_context(device);
  ++context.primary->green_contexts;
  context.multiprocessors = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(share));
  *out = green_handle(context);
}

void api::cuGreenCtxDestroy(CUgreenCtx handle) {
  Context& context = green_context(handle);
  for (const Stream* stream : context.streams) {
    if (stream->capture && driver_version() >= 13010) stream->capture->invalidated = true;
  }
  context.active = false;
  --context.primary->green_contexts;
  api::cuDevicePrimaryCtxRelease_v2(context.device);
}

void api::cuCtxFromGreenCtx(CUcontext* out, CUgreenCtx handle) {
  required(out) = green_context(handle).handle();
}

void api::cuGreenCtxGetId(CUgreenCtx handle, unsigned long long* out) {
  required(out) = (handle ? green_context(handle) : current_context()).id;
}

void api::cuGreenCtxStreamCreate(CUstream* out, CUgreenCtx handle, unsigned flags, int priority) {
  require(out && flags == CU_STREAM_NON_BLOCKING);
  *out = create_host_stream(green_context(handle), flags, priority);
}

void api::cuGreenCtxRecordEvent(CUgreenCtx handle, CUevent event) {
  api::cuCtxRecordEvent(green_context(handle).handle(), event);
}

void api::cuGreenCtxWaitEvent(CUgreenCtx handle, CUevent event) {
  api::cuCtxWaitEvent(green_context(handle).handle(), event);
}

void api::cuStreamGetGreenCtx(CUstream handle, CUgreenCtx* out) {
  required(out) = green_handle(usable_stream(handle).context());
}

void api::cuStreamGetCtx_v2(CUstream handle, CUcontext* out, CUgreenCtx* green) {
  put_if_asked(out, usable_stream(handle).context().whole().handle());
  if (green) api::cuStreamGetGreenCtx(handle, green);
}

}  // namespace fake
