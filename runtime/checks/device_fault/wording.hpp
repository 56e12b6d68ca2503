#pragma once

#include "runtime/checks/device_fault/suspects.hpp"
#include "runtime/state/announcements.hpp"

namespace cuguard::device_fault {

// The call that first met a sticky error.
struct Symptom {
  std::string call;
  CUresult error = CUDA_SUCCESS;
  std::string error_name;
  CUcontext context = nullptr;  // null if it is not known
  CallSite site;
};

// `risks` are those among the suspects, and `launches` the rest.
Finding describe_fault(const Symptom& symptom, const std::vector<RiskyWork>& risks,
                       const Suspects& launches);

}  // namespace cuguard::device_fault
