#include "runtime/gate/findings.hpp"

#include <new>

#include <fmt/format.h>

#include "policy/text.hpp"
#include "runtime/base/os/process.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/gate/gate.hpp"
#include "runtime/report/report.hpp"

namespace cuguard::gate {
namespace {

void say(absl::FunctionRef<Finding()> compose) try {
  const os::KeepLastError keep;
  report(compose());
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): protection goes on unannounced
}

std::string action(const char* protection) {
  return protecting() ? protection : "none: CUGUARD_ON_FINDING is report";
}

// A note is not printed by default. But the host counts on queued work having run once it has
// synchronized, and without protection the finding may be the last word before a crash.
std::optional<Severity> shutdown_severity(bool is_queued_work) {
  return protecting() && !is_queued_work ? std::nullopt : std::optional(Severity::warning);
}

LabelledSite history(const RunningCallback& callback) {
  return {callback.history_label, *callback.history};
}

Finding after_unload(const RunningCallback& callback) {
  const Origin& origin = *callback.callee->origin;
  return {
      Check::callback_after_unload,
      fmt::format("the driver called a {} in {}, closed {} earlier", callback.what,
                  base_name(origin.path), time_since(origin.closed)),
      action("callback withheld"),
      {{"closed", origin.closed}, {"callback", callback.callee->definition}, history(callback)}};
}

Finding after_shutdown(const RunningCallback& callback) {
  const Origin& origin = *callback.callee->origin;
  Finding finding{
      Check::teardown_after_shutdown,
      fmt::format("a {} in {} arrived after its Python interpreter had shut down", callback.what,
                  origin.kind == CodeKind::closure ? "a ctypes or cffi closure"
                  : origin.path.empty()            ? "the program"
                                                   : base_name(origin.path)),
      action("callback withheld"),
      {},
      shutdown_severity(callback.is_queued_work)};
  // A closure has no name, so its place is where it was handed over.
  if (const CallSite& definition = callback.callee->definition) {
    finding.stacks.push_back({"callback", definition});
  }
  finding.stacks.push_back(history(callback));
  return finding;
}

// A closure or JIT code has no name, so its place is where it was first handed to the driver.
LabelledSite identify(const Activity& callback) {
  const Callee* callee = callback.callee;
  if (callee == nullptr) return {};
  return {"callback", callee->definition ? callee->definition : callee->first_seen};
}

}  // namespace

void report_driver_call(const char* call_name) {
  const RunningCallback& callback = *running_callback;
  say([&] {
    return Finding{Check::callback_calls_cuda,
                   fmt::format("{} called from a {}, where CUDA calls are not permitted", call_name,
                               callback.what),
                   "none",
                   {{"called", CallSite::now()}, history(callback)}};
  });
}

void report_late_arrival(const RunningCallback& callback, Arrival arrival) {
  say([&] {
    return arrival == Arrival::after_unload ? after_unload(callback) : after_shutdown(callback);
  });
}

void report_gil_request_after_shutdown(const char* what, bool is_queued_work) {
  say([&] {
    return Finding{Check::teardown_after_shutdown,
                   fmt::format("a {} asked for the GIL after Python had shut down", what),
                   action("the rest of it was skipped; what it held is left to the system"),
                   {{"asked", CallSite::now()}},
                   shutdown_severity(is_queued_work)};
  });
}

void report_unload_under_callback(const Origin& origin, const Activity& callback) {
  say([&] {
    return Finding{Check::callback_after_unload,
                   fmt::format("{} was closed while the driver was running a callback in it",
                               base_name(origin.path)),
                   action("the library stays mapped until the callback returns"),
                   {{"closed", origin.closed}, identify(callback)}};
  });
}

void report_stall_in_driver(const Activity& callback, const Activity& wait, const char* call_name,
                            Stall stall, Seconds duration) {
  say([&] {
    return Finding{
        Check::callback_stalled,
        stall == Stall::on_gil
            ? fmt::format("a callback has waited {:.1f} s for the GIL, whose holder waits in {}",
                          duration.count(), call_name)
            : fmt::format("a callback has not returned for {:.1f} s while {} waits",
                          duration.count(), call_name),
        "none: both threads go on waiting",
        {identify(callback), {"waiting", {wait.stack, wait.tid}}},
        stall == Stall::on_gil ? Severity::warning : Severity::note};
  });
}

void report_stall_at_unload(const Activity& callback, Seconds duration) {
  say([&] {
    return Finding{
        Check::callback_stalled,
        fmt::format("closing a library waited {:.1f} s for a callback to return", duration.count()),
        "the library is unmapped under it",
        {identify(callback), {"waiting", CallSite::now()}}};
  });
}

}  // namespace cuguard::gate
