// The FAKE_CUDA_* variables, read at the first call that is not a lookup.
#pragma once

#include <vector>

#include "call.hpp"

namespace fake {

constexpr int driver_version = 13000;

struct Settings {
  std::vector<bool> limited;  // one for each device
  bool any_limited = false;
};

const Settings& settings();

// Counts the call, and gives the error that FAKE_CUDA_FAIL has for it, if any.
CUresult injected_fault(const EntryPoint& entry);

}  // namespace fake
