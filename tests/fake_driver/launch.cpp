#include <cstring>

#include "api.hpp"
#include "module.hpp"
#include "stream.hpp"

namespace fake {
namespace {

// The buffer that `extra` names, in which the arguments lie one after another.
const char* packed_arguments(void** extra) {
  for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) return static_cast<const char*>(extra[1]);
  }
  fail(CUDA_ERROR_INVALID_VALUE);
}

KernelCall read_arguments(Kernel kernel, void** arguments, void** extra) {
  KernelCall call{kernel};
  if (kernel == Kernel::unknown) return call;
  const char* packed = arguments ? nullptr : packed_arguments(extra);
  std::memcpy(&call.pointer, arguments ? arguments[0] : packed, sizeof call.pointer);
  if (kernel == Kernel::add_one) {
    std::memcpy(&call.count, arguments ? arguments[1] : packed + sizeof call.pointer, sizeof(int));
  }
  return call;
}

}  // namespace

Action kernel_action(const CUDA_KERNEL_NODE_PARAMS_v3& params) {
  const Function& function = params.func ? function_of(params.func) : function_of(params.kern);
  const std::uint64_t threads =
      std::uint64_t{params.blockDimX} * params.blockDimY * params.blockDimZ;
  require(threads > 0 && threads <= 1024 && params.gridDimX && params.gridDimY && params.gridDimZ);
  Action action{.params = {.type = CU_GRAPH_NODE_TYPE_KERNEL},
                .call = read_arguments(function.kernel, params.kernelParams, params.extra)};
  action.params.kernel = params;
  if (Context* owner = function.module->context) action.params.kernel.ctx = owner->handle();
  action.params.kernel.kernelParams = action.params.kernel.extra = nullptr;
  return action;
}

void api::cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                         unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                         CUstream handle, void** arguments, void** extra) {
  Stream& stream = usable_stream(handle);
  try {
    const Context* owner = function_of(function).module->context;
    require(!owner || stream.context().is_part_of(*owner), CUDA_ERROR_INVALID_HANDLE);
    submit(stream, kernel_action({function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                  shared, arguments, extra, nullptr, stream.context().handle()}));
  } catch (const Failure& failure) {
    if (stream.capture) break_capture(*stream.capture, failure.code);
    throw;
  }
}

void api::cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                    unsigned grid_z, unsigned block_x, unsigned block_y,
                                    unsigned block_z, unsigned shared, CUstream handle,
                                    void** arguments) {
  api::cuLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, handle,
                      arguments, nullptr);
}

void api::cuLaunchKernelEx(const CUlaunchConfig* given, CUfunction function, void** arguments,
                           void** extra) {
  const CUlaunchConfig& config = required(given);
  api::cuLaunchKernel(function, config.gridDimX, config.gridDimY, config.gridDimZ, config.blockDimX,
                      config.blockDimY, config.blockDimZ, config.sharedMemBytes, config.hStream,
                      arguments, extra);
  for (unsigned index = 0; index < config.numAttrs; ++index) {
    const auto& value = config.attrs[index].value;
    if (config.attrs[index].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT) {
      api::cuEventRecord(value.programmaticEvent.event, config.hStream);
    } else if (config.attrs[index].id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT) {
      api::cuEventRecord(value.launchCompletionEvent.event, config.hStream);
    }
  }
}

void api::cuLaunchHostFunc(CUstream handle, CUhostFn function, void* data) {
  Stream& stream = usable_stream(handle);
  submit(stream, host_action(function, data));
}

void api::cuLaunchHostFunc_v2(CUstream handle, CUhostFn function, void* data, unsigned) {
  api::cuLaunchHostFunc(handle, function, data);
}

}  // namespace fake
