#include "runtime/managed/staged_copy.hpp"

#include "runtime/driver.hpp"

namespace cuguard::managed {
namespace {

using Proceed = absl::FunctionRef<CUresult()>;

CUresult with_buffer(std::size_t size, CUstream stream, Proceed proceed,
                     absl::FunctionRef<CUresult(CUdeviceptr)> copy) {
  const driver::RelaxedCaptureMode relaxed;
  CUdeviceptr buffer = 0;
  if (size == 0 || !relaxed.entered() ||
      DRIVER(cuMemAllocAsync)(&buffer, size, stream) != CUDA_SUCCESS) {
    return proceed();
  }
  const CUresult result = copy(buffer);
  DRIVER(cuMemFreeAsync)(buffer, stream);
  return result;
}

// `Copy` is CUDA_MEMCPY2D, CUDA_MEMCPY3D or CUDA_MEMCPY3D_PEER.
template <class Copy, class Submit>
CUresult copy_box(const Copy& whole, CUstream stream, Proceed proceed, Submit submit) {
  Copy in = whole;
  Copy out = whole;
  in.dstMemoryType = out.srcMemoryType = CU_MEMORYTYPE_DEVICE;
  in.dstXInBytes = in.dstY = out.srcXInBytes = out.srcY = 0;
  in.dstPitch = out.srcPitch = whole.WidthInBytes;
  std::size_t size = whole.WidthInBytes * whole.Height;
  if constexpr (requires { whole.Depth; }) {
    in.dstZ = out.srcZ = 0;
    in.dstHeight = out.srcHeight = whole.Height;
    size *= whole.Depth;
  }
  return with_buffer(size, stream, proceed, [&](CUdeviceptr buffer) {
    in.dstDevice = out.srcDevice = buffer;
    const CUresult result = submit(&in, stream);
    return result == CUDA_SUCCESS ? submit(&out, stream) : result;
  });
}

}  // namespace

CUresult copy_through_device(const Call& call, Proceed proceed) {
  CUstream stream = call.stream();
  if (const auto* copy = call.first<const CUDA_MEMCPY2D*>(Role::copy_2d))
    return copy_box(*copy, stream, proceed, DRIVER(cuMemcpy2DAsync_v2));
  if (const auto* copy = call.first<const CUDA_MEMCPY3D*>(Role::copy_3d))
    return copy_box(*copy, stream, proceed, DRIVER(cuMemcpy3DAsync_v2));
  if (const auto* copy = call.first<const CUDA_MEMCPY3D_PEER*>(Role::copy_3d_peer))
    return copy_box(*copy, stream, proceed, DRIVER(cuMemcpy3DPeerAsync));

  // The rest are (to, from, size, stream) and (to, context, from, context, size, stream), or else
  // of the batch family, which does not block.
  const Parameters& parameters = call.entry.parameters;
  const bool is_peer = parameters.has(Role::context);
  if (!is_peer && (parameters.count != 4 || parameters.has(Role::copy_3d_batch))) return proceed();
  const auto to = call.argument<CUdeviceptr>(0);
  const auto from = call.argument<CUdeviceptr>(is_peer ? 2 : 1);
  const auto size = call.argument<std::size_t>(is_peer ? 4 : 2);
  return with_buffer(size, stream, proceed, [&](CUdeviceptr buffer) {
    const CUresult result = DRIVER(cuMemcpyAsync)(buffer, from, size, stream);
    return result == CUDA_SUCCESS ? DRIVER(cuMemcpyAsync)(to, buffer, size, stream) : result;
  });
}

}  // namespace cuguard::managed
