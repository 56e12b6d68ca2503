#include "runtime/report/report.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include <absl/cleanup/cleanup.h>
#include <fmt/format.h>

#include "policy/run_state.hpp"
#include "runtime/os/environment.hpp"
#include "runtime/os/exit.hpp"
#include "runtime/os/files.hpp"
#include "runtime/os/threads.hpp"
#include "runtime/os/unwind.hpp"
#include "runtime/process_state.hpp"
#include "runtime/python/frames.hpp"
#include "runtime/report/ledger.hpp"
#include "runtime/report/log.hpp"
#include "runtime/settings.hpp"

namespace cuguard {
namespace {

constexpr const char* exit_code_variable = "CUGUARD_ERROR_EXITCODE";

struct Run {
  const std::uint32_t pid = os::process_id();  // a child of vfork shares this very object
  std::atomic<void (*)()> report_last_findings{nullptr};
  std::atomic<std::vector<CallCount> (*)()> count_calls{nullptr};
  std::atomic<bool> failed{false};
  std::atomic<bool> finished{false};
};

// For a process that never reads its settings, but whose children have findings.
constinit int exit_code_at_start = 0;
constinit std::atomic<const std::string*> run_state_folder{nullptr};

// A host's signal handler may exit, or use CUDA, while its thread holds the ledger's lock.
constinit thread_local bool using_ledger = false;

void with_ledger(absl::FunctionRef<void(Ledger&)> use) {
  if (using_ledger) return;
  using_ledger = true;
  const absl::Cleanup done = [] { using_ledger = false; };
  use(process_state<Ledger>());
}

void tell_launcher(const char* file_name) {
  if (run_state_folder == nullptr) return;
  // It fails once the launcher has gone, and then nobody is listening.
  std::ignore = os::append_to_file(os::resolve_path(*run_state_folder, file_name),
                                   [](bool) { return std::string(); });
}

Run* run_of_this_process() {
  Run* run = existing_process_state<Run>();
  return run != nullptr && run->pid == os::process_id() ? run : nullptr;
}

int final_status(int status) {
  const Settings* loaded = existing_settings();
  const int code = loaded != nullptr ? loaded->error_exitcode.value_or(0) : exit_code_at_start;
  if (code == 0) return status;
  Run* run = run_of_this_process();
  const bool failed = os::take_word_of_finding() || (run != nullptr && run->failed);
  return failed && status == 0 ? code : status;
}

void end_run(Run& run, bool with_last_findings) {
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
  if (folder != nullptr && *folder != '\0') run_state_folder = new std::string(folder);
  const char* text = os::environment_variable(exit_code_variable);
  if (text == nullptr) return;
  Settings early;
  apply_setting(*std::ranges::find(setting_specs(), exit_code_variable, &SettingSpec::variable),
                text, early);
  exit_code_at_start = early.error_exitcode.value_or(0);
}

}  // namespace

void report(const Finding& finding) {
  const Severity severity = finding.severity.value_or(spec_of(finding.check).severity);
  if (severity == Severity::note && settings().print_level != Severity::note) return;
  const os::Undisturbed undisturbed;
  Run& run = process_state<Run>();
  bool counts = false;
  // Under the ledger's lock, which an exit takes before it decides on its status.
  const auto counted = [&] {
    counts = true;
    if (severity == Severity::note || run.failed.exchange(true)) return;
    tell_launcher(run_state::finding);
    if (settings().error_exitcode.value_or(0) != 0)
      os::tell_ancestors_of_finding(exit_code_variable);
  };
  with_ledger([&](Ledger& ledger) { ledger.enter(finding, severity, counted); });
  if (!counts) return;
  if (severity == Severity::error && settings().on_finding == OnFinding::abort) {
    end_run(run, false);
    std::abort();
  }
  // It came after the summary, so it needs another, and may yet change the status.
  if (run.finished.exchange(false)) os::run_at_exit(finish_at_exit);
}

void report_trouble(std::string_view message) {
  const os::Undisturbed undisturbed;
  write_to_log(TroubleRecord{os::process_id(), std::string(message)});
}

std::string time_since(const Moment& earlier) {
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
  tell_launcher(run_state::cuda_seen);
  open_log();
  with_ledger([](Ledger& ledger) { ledger.load_suppressions(); });
  python::discover();  // now, because a fault handler cannot
}

void print_summary() {
  const os::Undisturbed undisturbed;
  const auto count_calls = process_state<Run>().count_calls.exchange(nullptr);
  const bool with_calls = count_calls != nullptr && settings().print_level == Severity::note;
  const auto calls = with_calls ? count_calls() : std::vector<CallCount>();
  with_ledger([&](Ledger& ledger) { ledger.print_summary(calls); });
}

int finish_reporting_at_once(int status) {
  // A process that leaves this way does not tidy up, so its live handles are no leaks.
  Run* run = run_of_this_process();
  const bool has_summary =
      run != nullptr && (run->failed || settings().print_level == Severity::note);
  if (has_summary && !os::in_signal_handler()) end_run(*run, false);
  return final_status(status & 0xff);
}

}  // namespace cuguard
