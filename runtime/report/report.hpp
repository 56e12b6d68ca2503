// The one way out for findings. Callable from any thread, in exit handlers and after fork, but
// never with a runtime lock held: reporting reads debug information and writes to the log.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/verdict.hpp"
#include "runtime/stacks/call_site.hpp"

namespace cuguard {

struct LabelledSite {
  std::string label;  // "used", "destroyed", "created"
  CallSite site;      // left out of the report when empty
};

struct Finding {
  Check check;
  std::string message;
  std::string action;
  // The first is the place: a check is printed once for each place, and counted after that.
  std::vector<LabelledSite> stacks;
  std::optional<Severity> severity;  // when not the check's own
  std::string protection;            // takes the place of `action` if the verdict is to protect
  std::string fix;                   // when not the check's own advice
};

// Suppresses, counts and prints, and ends the process if that is the verdict.
Verdict report(Finding finding);

// The name of the innermost native function that `matches`, among the stack's first few frames.
// It reads symbols, as a report does.
using FunctionMatcher = bool (*)(std::string_view name);
std::optional<std::string> find_function(const CallSite& site, std::size_t most_frames,
                                         FunctionMatcher matches);

// The same, with the calling thread's stack put first, under `label`.
inline void report_at(const char* label, Finding finding) {
  finding.stacks.insert(finding.stacks.begin(), {label, CallSite::now()});
  report(std::move(finding));
}

// One line about cuguard itself, such as a bad setting. Not a finding.
void report_trouble(std::string_view message);

// Says, once, that checking has stopped, and fails the run as a finding does. Needs no memory.
void report_stop(const char* reason);

// "a few ms", "40 ms", "1.2 s": the time since `earlier`.
std::string time_since(const CallSite& earlier);

using CallsByName = std::map<std::string_view, std::uint64_t>;

// What the runtime contributes to the end of the run. Both may be null. They run after the host's
// exit handlers and every library's destructors, the driver's included.
struct ExitHooks {
  void (*report_last_findings)();
  CallsByName (*count_calls)();
};

// Called at the first intercepted call of a process, and again in a forked child. From then on
// the process ends with the last findings, the summary and the error exit code.
void begin_reporting(ExitHooks hooks);

// Prints the summary now, for a process that is about to die without running its exit handlers.
void print_summary();

// For a host that leaves through _exit: the status to leave with. It is safe in a signal handler
// and after vfork, where it prints nothing.
int finish_reporting_at_once(int status);

}  // namespace cuguard
