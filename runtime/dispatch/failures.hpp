// Announces call_failed for a call that took the fast path. dispatch() does so for the others.
#pragma once

#include "runtime/driver/call.hpp"

namespace cuguard {

constexpr bool is_failure(CUresult result) {
  return result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY;
}

// `caller` is the hook's return address.
void announce_fast_path_failure(Call& call, CUresult result, const void* caller);

}  // namespace cuguard
