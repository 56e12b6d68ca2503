#include "runtime/checks/callbacks/findings.hpp"

#include <new>

#include <fmt/format.h>

#include "policy/text.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/report/report.hpp"

namespace cuguard::callbacks {
namespace {

// Returns whether the verdict is to protect.
bool say(absl::FunctionRef<Finding()> compose, const char* protection = "") try {
  const os::KeepLastError keep;
  Finding finding = compose();
  finding.protection = protection;
  return report(std::move(finding)).protects;
} catch (const std::bad_alloc&) {
  return takes_precautions();
}

constexpr const char* unprotected = "none: CUGUARD_ON_FINDING is report";

// A note is not printed by default, but the host counts on queued work having run once it has
// synchronized.
Severity shutdown_severity(bool is_queued_work) {
  return is_queued_work ? Severity::warning : Severity::note;
}

LabelledSite history(const RunningCallback& callback) {
  return {callback.history_label, *callback.history};
}

Finding after_unload(const RunningCallback& callback) {
  const CodeSource& source = *callback.callee->source;
  return {
      Check::callback_after_unload,
      fmt::format("the driver called a {} in {}, closed {} earlier", callback.what,
                  base_name(source.path), time_since(source.closed)),
      unprotected,
      {{"closed", source.closed}, {"callback", callback.callee->definition}, history(callback)}};
}

Finding after_shutdown(const RunningCallback& callback) {
  const CodeSource& source = *callback.callee->source;
  Finding finding{
      Check::teardown_after_shutdown,
      fmt::format("a {} in {} arrived after its Python interpreter had shut down", callback.what,
                  source.kind == CodeKind::closure ? "a ctypes or cffi closure"
                  : source.path.empty()            ? "the program"
                                                   : base_name(source.path)),
      unprotected,
      {},
      shutdown_severity(callback.is_queued_work)};
  // A closure has no name, so its place is where it was handed over.
  if (const CallSite& definition = callback.callee->definition) {
    finding.stacks.push_back({"callback", definition});
  }
  finding.stacks.push_back(history(callback));
  return finding;
}

LabelledSite identify(const Activity& callback) {
  const CallSite* place = callback.place;
  return {"callback", place != nullptr ? *place : CallSite{}};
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

bool report_late_arrival(const RunningCallback& callback, Arrival arrival) {
  return say(
      [&] {
        return arrival == Arrival::after_unload ? after_unload(callback) : after_shutdown(callback);
      },
      "callback withheld");
}

bool report_gil_request_after_shutdown(const char* what, bool is_queued_work) {
  return say(
      [&] {
        return Finding{Check::teardown_after_shutdown,
                       fmt::format("a {} asked for the GIL after Python had shut down", what),
                       unprotected,
                       {{"asked", CallSite::now()}},
                       shutdown_severity(is_queued_work)};
      },
      "the rest of it was skipped; what it held is left to the system");
}

bool report_unload_under_callback(const CodeSource& source, const Activity& callback) {
  return say(
      [&] {
        return Finding{Check::callback_after_unload,
                       fmt::format("{} was closed while the driver was running a callback in it",
                                   base_name(source.path)),
                       unprotected,
                       {{"closed", source.closed}, identify(callback)}};
      },
      "the library stays mapped until the callback returns");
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

}  // namespace cuguard::callbacks
