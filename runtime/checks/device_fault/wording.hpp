#pragma once

#include "runtime/checks/device_fault/suspects.hpp"
#include "runtime/state/announcements.hpp"

namespace cuguard::device_fault {

// The call that first met a sticky error.
struct Symptom {
  std::string call;
  CUresult error = CUDA_SUCCESS;
  CallSite site;
};

// `risks` are those among the suspects, and `launches` the rest.
Finding describe_fault(const Symptom& symptom, const std::vector<RiskyWork>& risks,
                       const Suspects& launches);

// Null unless the error is one that faulting work causes, and that every later call repeats.
const char* name_of_sticky(CUresult error);

}  // namespace cuguard::device_fault
