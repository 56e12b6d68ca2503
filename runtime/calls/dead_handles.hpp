// Keeps handles that are certainly dead away from the driver.
#pragma once

#include <optional>

#include "runtime/base/settings.hpp"
#include "runtime/calls/call.hpp"
#include "runtime/report/report.hpp"

namespace cuguard {

// Whether its handles need a look even if none of them can be dead.
bool may_walk_broken_graph(const EntryPoint& entry);
// Nothing if the call may go on; otherwise it has been reported and this is its result.
std::optional<CUresult> check_handles(Call& call);

// A call that should not reach the driver. Made under the lock, carried out after it.
struct Refusal {
  Finding finding;  // without the offending call's own stack
  const char* label;
  CUresult error;
};

// For a record that is not live: whether its address cannot be a newcomer that was never seen.
bool is_certainly_gone(const Record& record);
[[gnu::cold, gnu::noinline]] Refusal object_to_dead(const Call& call, const Record& record);
// Reports it, then refuses the call or, if the settings say only to report, forwards it.
[[gnu::cold, gnu::noinline]] CUresult refuse(Call& call, Refusal refusal);

// The host can create handles unseen, so only an address that a shell occupies is certainly dead.
void distrust_freed_addresses();

}  // namespace cuguard
