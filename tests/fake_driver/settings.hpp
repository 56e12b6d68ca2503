// The FAKE_CUDA_* variables and CUDA_LAUNCH_BLOCKING, each read when it is first needed.
#pragma once

#include <vector>

#include "call.hpp"

namespace fake {

struct Settings {
  std::vector<bool> limited;  // one for each device
  bool any_limited = false;
  bool launches_block = false;
};

const Settings& settings();
int driver_version();

// Counts the call, and gives the error that FAKE_CUDA_FAIL has for it, if any.
CUresult injected_fault(const EntryPoint& entry);

}  // namespace fake
