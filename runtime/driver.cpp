#include "runtime/driver.hpp"

namespace cuguard::driver {

const char* error_name(CUresult result) {
  const char* name = nullptr;
  return DRIVER(cuGetErrorName)(result, &name) == CUDA_SUCCESS ? name : "an unknown error";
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

CUevent create_event_in(CUcontext context) {
  const bool switching = context != current_context();
  if (switching && DRIVER(cuCtxPushCurrent_v2)(context) != CUDA_SUCCESS) return nullptr;
  CUevent event = nullptr;
  if (DRIVER(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) event = nullptr;
  if (switching) DRIVER(cuCtxPopCurrent_v2)(&context);
  return event;
}

}  // namespace cuguard::driver
