#pragma once

#include "runtime/driver/call.hpp"
#include "runtime/driver/own_calls.hpp"
#include "runtime/report/report.hpp"

namespace cuguard {

// Why a call should not reach the driver. It is composed under a lock, and carried out after it.
struct Refusal {
  Finding finding;    // without the offending call's own stack
  const char* label;  // of that stack
  CUresult error;
};

// Reports it, and gives the call's result. If the verdict is not to protect, that is the driver's,
// and later steps do not see the call: what it does to the driver's state is undefined.
[[gnu::cold, gnu::noinline]] inline CUresult refuse(Call& call, Refusal refusal) {
  Finding& finding = refusal.finding;
  finding.stacks.insert(finding.stacks.begin(), {refusal.label, CallSite::now()});
  finding.action = "call passed to the driver";
  finding.protection = std::string("call refused with ") + driver::error_name(refusal.error);
  return report(std::move(finding)).protects ? refusal.error : call.call_driver();
}

// For a `before` step.
inline std::optional<CUresult> refuse_if(Call& call, std::optional<Refusal>& refusal) {
  return refusal ? std::optional(refuse(call, std::move(*refusal))) : std::nullopt;
}

}  // namespace cuguard
