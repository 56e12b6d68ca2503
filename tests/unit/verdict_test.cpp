#include "policy/verdict.hpp"

#include "tests/unit/catch.hpp"

using namespace cuguard;

namespace {

Verdict judge(OnFinding on_finding, Severity severity, bool has_protection = true) {
  Settings settings;
  settings.on_finding = on_finding;
  return judge_finding(settings, severity, has_protection);
}

}  // namespace

TEST_CASE("only the report mode goes without protection") {
  CHECK(judge(OnFinding::protect, Severity::error).protects);
  CHECK(judge(OnFinding::abort, Severity::warning).protects);
  CHECK_FALSE(judge(OnFinding::report, Severity::error).protects);
}

TEST_CASE("only an error aborts, and only in the abort mode") {
  CHECK(judge(OnFinding::abort, Severity::error).aborts);
  CHECK_FALSE(judge(OnFinding::abort, Severity::warning).aborts);
  CHECK_FALSE(judge(OnFinding::protect, Severity::error).aborts);
  CHECK_FALSE(judge(OnFinding::report, Severity::error).aborts);
}

TEST_CASE("a note whose protection is withheld becomes a warning") {
  CHECK(judge(OnFinding::report, Severity::note).severity == Severity::warning);
  CHECK(judge(OnFinding::report, Severity::note, false).severity == Severity::note);
  CHECK(judge(OnFinding::protect, Severity::note).severity == Severity::note);
}
