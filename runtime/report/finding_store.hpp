// What this process has found: suppresses, prints each place once, and counts.
#pragma once

#include <absl/functional/function_ref.h>
#include <map>
#include <optional>
#include <vector>

#include "policy/suppressions.hpp"
#include "runtime/base/locked.hpp"
#include "runtime/report/report.hpp"
#include "runtime/stacks/symbols.hpp"

namespace cuguard {

// Its lock is held while it writes, so a repeat never overtakes the first occurrence's report.
class FindingStore {
 public:
  // Names the problems in the suppression file, the first time.
  void load_suppressions();

  // Unless the finding is suppressed, calls `counted` before any summary can include it.
  void enter(const Finding& finding, Severity severity, absl::FunctionRef<void()> counted);

  std::optional<std::string> find_function(const CallSite& site, std::size_t most_frames,
                                           FunctionMatcher matches);

  // Covers what was entered since the last one. Prints nothing if nothing calls for it.
  void print_summary(const CallsByName& calls, bool stopped);

 private:
  using Place = SummaryRecord::Repeat;
  using Occurrence = std::tuple<Check, Severity, std::vector<StackId>>;
  struct Lookup {
    Place* place;  // null if the finding is suppressed
    bool is_repeat = true;
  };

  const std::vector<Suppression>& suppressions();
  // Prints the finding if its place is new.
  Lookup find_or_add_place(const Finding& finding, Severity severity);

  Mutex mutex_;
  std::optional<std::vector<Suppression>> suppressions_;
  os::Symbolizer symbolizer_;
  std::map<std::string, Place> places_;  // by fingerprint
  // Saves looking up names again. It has every stack, since a suppression may match any of them.
  std::map<Occurrence, Place*> seen_;
  SummaryRecord totals_;
  bool summary_is_due_ = false;
};

}  // namespace cuguard
