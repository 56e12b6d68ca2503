#pragma once

#include "runtime/driver/steps.hpp"
#include "runtime/report/report.hpp"

namespace cuguard::process {

void attend_to_forks(const Steps& steps);
void attend_to_shutdown();

// A call that failed, which a correct program may make and ignore.
struct FailedCall {
  const char* name = nullptr;
  CallSite site;

  // Whether an abort of this thread, now, is likely to be its answer to the failure.
  bool is_recent() const;
};

// The runtime API's function that made the driver call, such as "cudaFree", or else nothing. In a
// forked child or after shutdown, each stops at its first question about the current context.
std::optional<std::string> runtime_function(const CallSite& site);

// The innermost destructor of the host's, such as "Cache::~Cache", or else nothing.
std::optional<std::string> destructor_in(const CallSite& site);

}  // namespace cuguard::process
