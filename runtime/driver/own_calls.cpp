#include "runtime/driver/own_calls.hpp"

namespace cuguard::driver {

const char* error_name(CUresult result) {
  const char* name = nullptr;
  return DRIVER(cuGetErrorName)(result, &name) == CUDA_SUCCESS ? name : "an unknown error";
}

int version() {
  int version = 0;
  DRIVER(cuDriverGetVersion)(&version);
  return version;
}

std::optional<std::vector<CUgraphNode>> nodes_of(CUgraph graph) {
  std::size_t count = 0;
  if (DRIVER(cuGraphGetNodes)(graph, nullptr, &count) != CUDA_SUCCESS) return std::nullopt;
  std::vector<CUgraphNode> nodes(count);
  if (count > 0 && DRIVER(cuGraphGetNodes)(graph, nodes.data(), &count) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  return nodes;
}

std::optional<unsigned> memory_type(std::uintptr_t address) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* answer = &type;
  const CUresult result = DRIVER(cuPointerGetAttributes)(1U, &attribute, &answer, address);
  return result == CUDA_SUCCESS ? std::optional(type) : std::nullopt;
}

CUgraph captured_graph(CUstream stream) {
  CUstreamCaptureStatus status{};
  CUgraph graph = nullptr;
  DRIVER(cuStreamGetCaptureInfo_v2)(stream, &status, nullptr, &graph, nullptr, nullptr);
  return graph;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  return DRIVER(cuCtxGetCurrent)(&context) == CUDA_SUCCESS ? context : nullptr;
}

CUcontext primary_context_of(CUstream stream) {
  CUcontext primary = nullptr;
  CUgreenCtx green = nullptr;
  return DRIVER(cuStreamGetCtx_v2)(stream, &primary, &green) == CUDA_SUCCESS ? primary : nullptr;
}

std::optional<CUstreamCaptureStatus> capture_status(CUstream stream) {
  CUstreamCaptureStatus status{};
  const CUresult result = DRIVER(cuStreamIsCapturing)(stream, &status);
  return result == CUDA_SUCCESS ? std::optional(status) : std::nullopt;
}

RelaxedCaptureMode::RelaxedCaptureMode()
    : entered_(DRIVER(cuThreadExchangeStreamCaptureMode)(&host_mode_) == CUDA_SUCCESS) {}

RelaxedCaptureMode::~RelaxedCaptureMode() {
  // A thread left relaxed would lose the driver's checks, which is worth a second try.
  const auto restore = [&] { return DRIVER(cuThreadExchangeStreamCaptureMode)(&host_mode_); };
  if (entered_ && restore() != CUDA_SUCCESS) restore();
}

CurrentContext::CurrentContext(CUcontext context)
    : was_current_(context == current_context()),
      was_pushed_(!was_current_ && DRIVER(cuCtxPushCurrent_v2)(context) == CUDA_SUCCESS) {}

CurrentContext::~CurrentContext() {
  CUcontext popped = nullptr;
  if (was_pushed_) DRIVER(cuCtxPopCurrent_v2)(&popped);
}

CUevent create_event_in(CUcontext context) {
  const CurrentContext current(context);
  CUevent event = nullptr;
  const bool is_made =
      current.entered() && DRIVER(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS;
  return is_made ? event : nullptr;
}

}  // namespace cuguard::driver
