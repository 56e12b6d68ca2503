#include "runtime/report/report.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include <fmt/format.h>

#include "policy/run_state.hpp"
#include "runtime/base/os/environment.hpp"
#include "runtime/base/os/exit.hpp"
#include "runtime/base/os/files.hpp"
#include "runtime/base/os/threads.hpp"
#include "runtime/base/process_state.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/python/frames.hpp"
#include "runtime/report/finding_store.hpp"
#include "runtime/report/log.hpp"
#include "runtime/stacks/unwind.hpp"

namespace cuguard {
namespace {

constexpr const char* exit_code_variable = "CUGUARD_ERROR_EXITCODE";

struct Run {
  const std::uint32_t pid = os::process_id();  // a child of vfork shares this very object
  std::atomic<void (*)()> report_last_findings{nullptr};
  std::atomic<CallsByName (*)()> count_calls{nullptr};
  std::atomic<bool> finished{false};
};

struct LauncherMarks {
  std::string cuda_seen;
  std::string finding;
};

// For a process that never reads its settings, but whose children have findings.
constinit int exit_code_at_start = 0;
// These are outside Run so that a run can fail when no memory is left.
constinit std::atomic<const LauncherMarks*> launcher_marks{nullptr};
constinit std::atomic<std::uint32_t> failed_pid{0};  // a forked child has not failed yet
constinit std::atomic<bool> stopped{false};

int error_exit_code() {
  const Settings* loaded = existing_settings();
  return loaded != nullptr ? loaded->error_exitcode.value_or(0) : exit_code_at_start;
}

void tell_launcher(std::string LauncherMarks::* mark) {
  const LauncherMarks* marks = launcher_marks;
  // It fails once the launcher has gone, and then nobody is listening.
  if (marks != nullptr) std::ignore = os::append_to_file(marks->*mark, [](bool) { return ""; });
}

void fail_run() {
  if (failed_pid.exchange(os::process_id()) == os::process_id()) return;
  tell_launcher(&LauncherMarks::finding);
  if (error_exit_code() != 0) os::tell_ancestors_of_finding(exit_code_variable);
}

Run* run_of_this_process() {
  Run* run = existing_process_state<Run>();
  return run != nullptr && run->pid == os::process_id() ? run : nullptr;
}

int final_status(int status) {
  const int code = error_exit_code();
  if (code == 0) return status;
  const bool failed = os::take_marks_of_findings() || failed_pid == os::process_id();
  return failed && status == 0 ? code : status;
}

void end_run(Run& run, bool with_last_findings) {
  if (thread_holds_lock()) return;  // a signal handler is exiting
  const os::Undisturbed undisturbed;
  try {
    const auto report_last_findings = run.report_last_findings.exchange(nullptr);
    if (with_last_findings && report_last_findings != nullptr) report_last_findings();
    run.finished = true;
    print_summary();
  } catch (const std::exception&) {
    run.finished = true;  // out of memory; the status matters more than the summary
  }
}

int finish_at_exit(int status) {
  if (Run* run = run_of_this_process()) end_run(*run, true);
  return final_status(status);
}

[[gnu::constructor]] void prepare_for_exit() {
  os::run_at_exit(finish_at_exit);
  // Copied now, since the host may clear its environment.
  const char* folder = os::environment_variable(run_state::variable);
  if (folder != nullptr && *folder != '\0') {
    launcher_marks = new LauncherMarks{os::resolve_path(folder, run_state::cuda_seen),
                                       os::resolve_path(folder, run_state::finding)};
  }
  const char* text = os::environment_variable(exit_code_variable);
  if (text == nullptr) return;
  Settings early;
  apply_setting(*std::ranges::find(setting_specs(), exit_code_variable, &SettingSpec::variable),
                text, early);
  exit_code_at_start = early.error_exitcode.value_or(0);
}

}  // namespace

Verdict report(Finding finding) {
  const bool has_protection = !finding.protection.empty();
  const Verdict verdict = judge_finding(
      settings(), finding.severity.value_or(spec_of(finding.check).severity), has_protection);
  const Severity severity = verdict.severity;
  if (severity == Severity::note && settings().print_level != Severity::note) return verdict;
  if (has_protection && verdict.protects) finding.action = std::move(finding.protection);
  const os::Undisturbed undisturbed;
  Run& run = process_state<Run>();
  bool counts = false;
  // Under the store's lock, which an exit takes before it decides on its status.
  process_state<FindingStore>().enter(finding, severity, [&] {
    counts = true;
    if (severity != Severity::note) fail_run();
  });
  if (counts && verdict.aborts) {
    end_run(run, false);
    std::abort();
  }
  // A finding after the summary needs another summary, and may yet change the exit status.
  if (counts && run.finished.exchange(false)) os::run_at_exit(finish_at_exit);
  return verdict;
}

std::optional<std::string> find_function(const CallSite& site, std::size_t most_frames,
                                         FunctionMatcher matches) {
  const os::Undisturbed undisturbed;
  return process_state<FindingStore>().find_function(site, most_frames, matches);
}

void report_trouble(std::string_view message) {
  const os::Undisturbed undisturbed;
  write_to_log(TroubleRecord{os::process_id(), std::string(message)});
}

void report_stop(const char* reason) try {
  if (stopped.exchange(true)) return;
  const os::Undisturbed undisturbed;
  fail_run();
  write_stop_to_log(reason);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): Windows needs memory for a path
}

std::string time_since(const CallSite& earlier) {
  const std::uint64_t now = os::coarse_nanoseconds();
  const std::uint64_t milliseconds = (now - std::min(now, earlier.nanoseconds)) / 1'000'000;
  if (milliseconds < 10) return "a few ms";  // the clock's step
  if (milliseconds < 1000) return fmt::format("{} ms", milliseconds);
  if (milliseconds < 120'000) {
    return fmt::format("{}.{} s", milliseconds / 1000, milliseconds / 100 % 10);
  }
  return fmt::format("{} min", milliseconds / 60'000);
}

void begin_reporting(ExitHooks hooks) {
  const os::Undisturbed undisturbed;
  Run& run = process_state<Run>();
  run.report_last_findings = hooks.report_last_findings;
  run.count_calls = hooks.count_calls;
  tell_launcher(&LauncherMarks::cuda_seen);
  open_log();
  static constinit std::atomic<bool> has_named_problems{false};  // a forked child inherits it
  if (!has_named_problems.exchange(true)) std::ranges::for_each(setting_problems(), report_trouble);
  process_state<FindingStore>().load_suppressions();
  python::discover();  // now, because a fault handler cannot
}

void print_summary() {
  if (thread_holds_lock()) return;
  const os::Undisturbed undisturbed;
  const auto count_calls = process_state<Run>().count_calls.exchange(nullptr);
  const bool with_calls = count_calls != nullptr && settings().print_level == Severity::note;
  const auto calls = with_calls ? count_calls() : CallsByName();
  process_state<FindingStore>().print_summary(calls, stopped);
}

int finish_reporting_at_once(int status) {
  // A process that leaves this way does not tidy up, so its live handles are no leaks.
  Run* run = run_of_this_process();
  const bool has_summary =
      run != nullptr && (failed_pid == run->pid || settings().print_level == Severity::note);
  if (has_summary && !os::in_signal_handler()) end_run(*run, false);
  return final_status(status & 0xff);
}

}  // namespace cuguard
