// Handles that come from other calls than the usual creators.
#include <cstring>

#include "api.hpp"
#include "context.hpp"
#include "settings.hpp"
#include "stream.hpp"

namespace fake {
namespace {

// From CUDA 13.4, a checkpoint or restore with custom storage lends the caller a stream.
void lend_stream(const void* arguments, std::size_t offset) {
  require(arguments != nullptr && driver_version() >= 13040, CUDA_ERROR_NOT_SUPPORTED);
  CustomStorage** out = nullptr;
  std::memcpy(static_cast<void*>(&out), static_cast<const char*>(arguments) + offset, sizeof out);
  require(out != nullptr, CUDA_ERROR_NOT_SUPPORTED);
  static CustomStorage::Device device;
  static CustomStorage storage{.devices = &device, .count = 1};
  device.stream = create_host_stream(current_context(), CU_STREAM_NON_BLOCKING, 0);
  *out = &storage;
}

}  // namespace

void api::cuCheckpointProcessCheckpoint(int, CUcheckpointCheckpointArgs* arguments) {
  lend_stream(arguments, CustomStorage::offset_in_checkpoint);
}

void api::cuCheckpointProcessRestore(int, CUcheckpointRestoreArgs* arguments) {
  lend_stream(arguments, CustomStorage::offset_in_restore);
}

void api::cuEventCreateFromEGLSync(CUevent* out, void*, unsigned flags) {
  api::cuEventCreate(out, flags | CU_EVENT_DISABLE_TIMING);
}

void api::cuVDPAUCtxCreate(CUcontext* out, unsigned flags, CUdevice device, unsigned, void*) {
  api::cuCtxCreate_v2(out, flags, device);
}

void api::cuD3D9CtxCreate(CUcontext* out, CUdevice* device, unsigned flags, void*) {
  api::cuCtxCreate_v2(out, flags, 0);
  put_if_asked(device, 0);
}

void api::cuD3D9CtxCreateOnDevice(CUcontext* out, unsigned flags, void*, CUdevice device) {
  api::cuCtxCreate_v2(out, flags, device);
}

}  // namespace fake
