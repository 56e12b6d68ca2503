#include <cstring>

#include "api.hpp"
#include "module.hpp"
#include "stream.hpp"

namespace fake {
namespace {

void* extra_option(void** extra, void* name) {
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == name) return extra[1];
  }
  fail(CUDA_ERROR_INVALID_VALUE);
}

KernelCall read_arguments(const Function& function, void** arguments, void** extra) {
  KernelCall call{function.kernel, function.parameters};
  if (call.parameters.empty()) return call;
  require((arguments == nullptr) != (extra == nullptr));
  call.arguments.resize(call.parameters.back().offset + call.parameters.back().size);
  call.packed = extra != nullptr;
  if (call.packed) {
    const auto* size = static_cast<std::size_t*>(extra_option(extra, CU_LAUNCH_PARAM_BUFFER_SIZE));
    require(required(size) <= call.arguments.size(), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    std::memcpy(call.arguments.data(), extra_option(extra, CU_LAUNCH_PARAM_BUFFER_POINTER), *size);
  } else {
    for (const auto& [offset, size] : call.parameters) {
      std::memcpy(&call.arguments[offset], *arguments++, size);
    }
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
                .call = read_arguments(function, params.kernelParams, params.extra)};
  action.to_instantiate = action.to_launch = {{function.lifeline.token}};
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
    Function& launched = function_of(function);
    Module& module = *launched.module;
    if (module.context && !stream.context().is_part_of(*module.context)) {
      fail(CUDA_ERROR_INVALID_HANDLE,
           "CUDA Stream must be associated with the same CUDA Context that loaded CUFunction " +
               launched.name);
    }
    (module.library ? *module.library : module).last_user = &stream.context().whole();
    submit(stream, kernel_action({function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                  shared, arguments, extra, nullptr, stream.context().handle()}));
  } catch (const Failure& failure) {
    if (stream.capture) break_capture(*stream.capture, failure.code);
    throw;
  }
  if (!stream.capture) block_if_asked(*stream.queue);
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
