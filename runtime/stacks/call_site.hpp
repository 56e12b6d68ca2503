// The thread, stack and time of a call. It is taken on hot paths, and read only in reports.
#pragma once

#include <cstdint>

#include "runtime/base/os/process.hpp"
#include "runtime/stacks/unwind.hpp"

namespace cuguard {

// An interned stack: native and Python frames and the running pytest test. Equal stacks share an
// id, ids stay valid for the life of the process, and 0 is the empty stack.
using StackId = std::uint32_t;

struct CallSite {
  StackId stack = 0;
  std::uint32_t tid = 0;  // 0: this never happened, or was not seen
  std::uint64_t nanoseconds = 0;

  // For a handle's history: keeps CUGUARD_NUM_CALLERS frames, and no time.
  static CallSite remember(const os::Frame& hook);
  static CallSite remember();
  // For a finding that is about to be reported: has a stack even if CUGUARD_NUM_CALLERS is 0.
  static CallSite now();
  // A one-frame stack that names a function.
  static CallSite of_function(const void* function);

  CallSite timed() const { return {stack, tid, os::coarse_nanoseconds()}; }

  explicit operator bool() const { return tid != 0 || stack != 0; }
};

}  // namespace cuguard
