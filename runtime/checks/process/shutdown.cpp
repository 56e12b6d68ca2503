// The driver shuts down in an exit handler that cuInit registers, so before the destructors of
// older statics. Many programs ignore the error that those get, and are none the worse.
#include "runtime/checks/process/parts.hpp"

#include <fmt/core.h>

#include "runtime/base/settings.hpp"
#include "runtime/state/announcements.hpp"

namespace cuguard::process {
namespace {

constinit thread_local FailedCall last_late_call;
// Kept apart because the CUDA runtime itself makes these too late, in every program.
constinit thread_local FailedCall last_late_release;

bool is_runtime_teardown(const EntryPoint& entry) {
  const std::string_view name = entry.name;
  return name == "cuLibraryUnload" || name == "cuModuleUnload" ||
         name == "cuDevicePrimaryCtxRelease";
}

// False if it was the runtime's own teardown.
bool report_late_call(const FailedCall& call, bool is_release, bool aborts) {
  const std::optional<std::string> destructor = destructor_in(call.site);
  if (!destructor && is_release) return false;
  const std::string name = runtime_function(call.site).value_or(call.name);
  report({Check::call_after_shutdown,
          destructor ? fmt::format("{} called {} after CUDA had shut down", *destructor, name)
                     : fmt::format("{} was called after CUDA had shut down", name),
          aborts ? "the call failed with CUDA_ERROR_DEINITIALIZED, and the process aborts"
                 : "the call failed with CUDA_ERROR_DEINITIALIZED",
          {{"called", call.site}},
          aborts ? Severity::error : Severity::note});
  return true;
}

void notice_late_call(Call& call, CUresult result) {
  if (result != CUDA_ERROR_DEINITIALIZED) return;
  const bool is_release = is_runtime_teardown(call.entry);
  if (!is_release) last_late_release = {};
  FailedCall& kept = is_release ? last_late_release : last_late_call;
  kept = {call.entry.name, CallSite::now()};
  if (settings().print_level == Severity::note) report_late_call(kept, is_release, false);
}

void explain_abort_at_exit() {
  // Taken first, since a report may itself abort.
  const FailedCall release = std::exchange(last_late_release, {});
  const FailedCall other = std::exchange(last_late_call, {});
  if ((release.is_recent() && report_late_call(release, true, true)) ||
      (other.is_recent() && report_late_call(other, false, true))) {
    print_summary();
  }
}

}  // namespace

void attend_to_shutdown() {
  call_failed.subscribe(notice_late_call);
  process_aborting.subscribe(explain_abort_at_exit);
}

}  // namespace cuguard::process
