// Announces call_failed, once for each call, whichever path the call took.
#pragma once

#include <span>

#include "runtime/driver/call.hpp"

namespace cuguard {

constexpr bool is_failure(CUresult result) {
  return result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY;
}

// Gives each empty pipeline an outermost step, which by itself takes no call off the fast path.
void announce_slow_path_failures(std::span<Pipeline> pipelines);

// `caller` is the hook's return address.
void announce_fast_path_failure(Call& call, CUresult result, const void* caller);

}  // namespace cuguard
