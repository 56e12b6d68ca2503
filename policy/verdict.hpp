// What CUGUARD_ON_FINDING means. Nothing else reads that setting.
#pragma once

#include "policy/checks.hpp"
#include "policy/settings.hpp"

namespace cuguard {

struct Verdict {
  bool protects;      // the check carries out its protection, if it has one
  bool aborts;        // unless the finding is suppressed
  Severity severity;  // as it is reported
};

// A precaution changes what the driver sees before any mistake has been made, as keeping a dead
// handle's address from being reissued does.
constexpr bool allows_precautions(const Settings& settings) {
  return settings.on_finding != OnFinding::report;
}

constexpr Verdict judge_finding(const Settings& settings, Severity severity, bool has_protection) {
  const bool protects = allows_precautions(settings);
  // A note is not printed by default, but without its protection it may precede a crash.
  if (severity == Severity::note && has_protection && !protects) severity = Severity::warning;
  return {protects, severity == Severity::error && settings.on_finding == OnFinding::abort,
          severity};
}

}  // namespace cuguard
