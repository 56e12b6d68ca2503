// The errors that every later call in the context repeats.
#pragma once

#include "runtime/driver/cuda.hpp"

namespace cuguard {

// Work on the GPU causes these.
constexpr bool is_device_fault(CUresult error) {
  return error == CUDA_ERROR_ILLEGAL_ADDRESS || error == CUDA_ERROR_LAUNCH_TIMEOUT ||
         error == CUDA_ERROR_ASSERT ||
         (error >= CUDA_ERROR_HARDWARE_STACK_ERROR && error <= CUDA_ERROR_LAUNCH_FAILED) ||
         error == CUDA_ERROR_TENSOR_MEMORY_LEAK || error == CUDA_ERROR_CONTAINED;
}

constexpr bool is_sticky(CUresult error) {
  return is_device_fault(error) || error == CUDA_ERROR_MPS_CLIENT_TERMINATED ||
         error == CUDA_ERROR_EXTERNAL_DEVICE;
}

}  // namespace cuguard
