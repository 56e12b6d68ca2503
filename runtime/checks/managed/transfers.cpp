// The driver takes emulated memory for host memory. It may copy it with the processor, and it
// blocks in an asynchronous copy between two such buffers.
#include "runtime/checks/managed/parts.hpp"

#include <absl/cleanup/cleanup.h>
#include <absl/container/inlined_vector.h>

#include "runtime/driver/own_calls.hpp"
#include "runtime/state/order/graph_events.hpp"
#include "runtime/state/order/streams.hpp"

namespace cuguard::managed {
namespace {

CUresult with_buffer(Call& call, std::size_t size, absl::FunctionRef<CUresult(CUdeviceptr)> copy) {
  const driver::RelaxedCaptureMode relaxed;
  CUstream stream = call.stream();
  CUdeviceptr buffer = 0;
  if (size == 0 || !relaxed.entered() ||
      DRIVER(cuMemAllocAsync)(&buffer, size, stream) != CUDA_SUCCESS) {
    return call.proceed();
  }
  const CUresult result = copy(buffer);
  DRIVER(cuMemFreeAsync)(buffer, stream);
  return result;
}

// `Copy` is CUDA_MEMCPY2D, CUDA_MEMCPY3D or CUDA_MEMCPY3D_PEER.
template <class Copy, class Submit>
CUresult copy_box(Call& call, const Copy& whole, Submit submit) {
  CUstream stream = call.stream();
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
  return with_buffer(call, size, [&](CUdeviceptr buffer) {
    in.dstDevice = out.srcDevice = buffer;
    const CUresult result = submit(&in, stream);
    return result == CUDA_SUCCESS ? submit(&out, stream) : result;
  });
}

// Makes it two copies, neither of which blocks.
CUresult copy_through_device(Call& call, CUdeviceptr to, CUdeviceptr from) {
  if (const auto* copy = call.first<const CUDA_MEMCPY2D*>(Role::copy_2d))
    return copy_box(call, *copy, DRIVER(cuMemcpy2DAsync_v2));
  if (const auto* copy = call.first<const CUDA_MEMCPY3D*>(Role::copy_3d))
    return copy_box(call, *copy, DRIVER(cuMemcpy3DAsync_v2));
  if (const auto* copy = call.first<const CUDA_MEMCPY3D_PEER*>(Role::copy_3d_peer))
    return copy_box(call, *copy, DRIVER(cuMemcpy3DPeerAsync));

  // The batch family, with its attributes and lists, does not block.
  const Parameters& parameters = call.entry.parameters;
  if (parameters.has(Role::other) || parameters.has(Role::addresses)) return call.proceed();
  CUstream stream = call.stream();
  const auto size = call.first<std::size_t>(Role::size);
  return with_buffer(call, size, [&](CUdeviceptr buffer) {
    const CUresult result = DRIVER(cuMemcpyAsync)(buffer, from, size, stream);
    return result == CUDA_SUCCESS ? DRIVER(cuMemcpyAsync)(to, buffer, size, stream) : result;
  });
}

CUresult transfer_with_pages_open(Call& call) {
  absl::InlinedVector<std::uintptr_t, 2> addresses;
  call.for_each_address([&](std::uintptr_t address) { addresses.push_back(address); });
  // Returns whether any of them is emulated.
  const auto hold_open = [&](int step) {
    bool found = false;
    const ChangingModel model;
    for (const std::uintptr_t address : addresses) {
      Allocation* allocation = model->find(address);
      if (allocation == nullptr || !allocation->emulated()) continue;
      found = true;
      allocation->holds = std::max(0, allocation->holds + step);
      model->update_pages_of(*allocation);
    }
    return found;
  };
  if (!hold_open(1)) return call.proceed();
  const absl::Cleanup close_again = [&] { hold_open(-1); };

  if (call.entry.effect == Effect::transfer) {
    const auto is_pinned = [](std::uintptr_t at) {
      return driver::memory_type(at) == CU_MEMORYTYPE_HOST;
    };
    const bool would_block = addresses.size() == 2 && std::ranges::all_of(addresses, is_pinned) &&
                             !is_captured(call.stream());
    return would_block ? copy_through_device(call, addresses[0], addresses[1]) : call.proceed();
  }
  if (const CUresult result = call.proceed(); result != CUDA_SUCCESS) return result;
  // A blocking copy or set of real managed memory is fully synchronous.
  const driver::RelaxedCaptureMode relaxed;
  const bool harms_no_capture = relaxed.entered() || !slow_path::is_on(slow_path::capturing);
  if (harms_no_capture) DRIVER(cuStreamSynchronize)(call.stream());
  return CUDA_SUCCESS;
}

// A memcpy node may run on the launching thread.
CUresult launch_with_pages_open(Call& call, CUgraphExec graph) {
  if (!has_copy_node(graph)) return call.proceed();
  const EverythingOpen open;
  return call.proceed();
}

}  // namespace

void attend_to_transfers(const Steps& steps) {
  steps.around<transfer_with_pages_open>(with_effect<Effect::transfer, Effect::blocking_transfer>);
  steps.around<launch_with_pages_open, cuGraphLaunch>();
}

}  // namespace cuguard::managed
