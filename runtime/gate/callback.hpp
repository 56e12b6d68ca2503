#pragma once

#include <absl/functional/function_ref.h>

#include "runtime/gate/origins.hpp"
#include "runtime/stacks/call_site.hpp"

namespace cuguard::gate {

struct RunningCallback {
  const char* what;      // "destructor", "host function", "stream callback"
  const Callee* callee;  // null when memory ran out: the callback runs unjudged
  const char* history_label;
  const CallSite* history;
  bool is_queued_work = false;
};

// Makes the call, unless the callback's library or interpreter has gone.
void pass_through_gate(const RunningCallback& callback, absl::FunctionRef<void()> call);

}  // namespace cuguard::gate
