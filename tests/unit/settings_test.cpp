#include "policy/settings.hpp"

#include <random>

#include "policy/log_path.hpp"
#include "policy/text.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/random_text.hpp"

namespace cuguard {
namespace {

ParsedSettings parse(const std::vector<std::string>& environment) {
  return parse_settings(environment);
}

}  // namespace

TEST_CASE("every setting reaches its field") {
  const auto [settings, problems] =
      parse({"CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE=4", "CUGUARD_SYNC_TIMEOUT=0.25",
             "CUGUARD_ON_FINDING=abort", "CUGUARD_EMULATE_LIMITED_MANAGED=1",
             "CUGUARD_MANAGED_FAULT=heal", "CUGUARD_LEAK_CHECK=1", "CUGUARD_LOG_FILE=A=%p.log",
             "CUGUARD_FORMAT=json", "CUGUARD_PRINT_LEVEL=error", "CUGUARD_NUM_CALLERS=0",
             "CUGUARD_SUPPRESSIONS=50%.supp", "CUGUARD_ERROR_EXITCODE=9", "CUGUARD_RUN_STATE=/run",
             "PATH=/bin", "CUDA_PYTHON_OTHER=1"});
  CHECK(problems.empty());
  CHECK(settings.sync_mode == 4);
  CHECK(settings.sync_timeout.count() == 0.25);
  CHECK(settings.on_finding == OnFinding::abort);
  CHECK(settings.emulate_limited_managed);
  CHECK(settings.managed_fault == ManagedFault::heal);
  CHECK(settings.leak_check);
  CHECK(settings.log_file == "A=%p.log");
  CHECK(settings.format == Format::json);
  CHECK(settings.print_level == Severity::error);
  CHECK(settings.num_callers == 0);
  CHECK(settings.suppressions == "50%.supp");
  CHECK(settings.error_exitcode == 9);
}

TEST_CASE("values are read as people type them") {
  const auto [settings, problems] =
      parse({"CUGUARD_FORMAT= JSON\r", "CUGUARD_LEAK_CHECK=\"True\"", "CUGUARD_SYNC_TIMEOUT=5 s",
             "CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE=\xef\xbb\xbf+3", "CUGUARD_NUM_CALLERS="});
  CHECK(problems.empty());
  CHECK(settings.format == Format::json);
  CHECK(settings.leak_check);
  CHECK(settings.sync_timeout.count() == 5);
  CHECK(settings.sync_mode == 3);
  CHECK(settings.num_callers == 16);
}

TEST_CASE("a bad value is named with the valid ones, and the default holds") {
  const auto [settings, problems] = parse({"CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE=5"});
  CHECK(settings.sync_mode == 0);
  CHECK(problems == std::vector<std::string>{"CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE: bad value '5': "
                                             "expected 0, 1, 2, 3 or 4; using 0"});
  for (const char* entry :
       {"CUGUARD_SYNC_TIMEOUT=nan", "CUGUARD_SYNC_TIMEOUT=inf", "CUGUARD_SYNC_TIMEOUT=-1",
        "CUGUARD_SYNC_TIMEOUT=5ms", "CUGUARD_SYNC_TIMEOUT=1,5", "CUGUARD_NUM_CALLERS=129",
        "CUGUARD_NUM_CALLERS=4294967297", "CUGUARD_ERROR_EXITCODE=256", "CUGUARD_LOG_FILE=a%d",
        "CUGUARD_LOG_FILE=a%", "CUGUARD_LOG_FILE=%q{RANK", "CUGUARD_FORMAT=xml"}) {
    CAPTURE(entry);
    CHECK(parse({entry}).problems.size() == 1);
  }
}

TEST_CASE("a misspelt variable is named with the nearest setting") {
  const auto problem = [](const char* entry) { return parse({entry}).problems.at(0); };
  CHECK(problem("CUGUARD_LOGFILE=x").ends_with("did you mean CUGUARD_LOG_FILE?"));
  CHECK(problem("cuguard_format=json").ends_with("did you mean CUGUARD_FORMAT?"));
  CHECK(problem("CUGUARD_SYNC_MODE=4").ends_with("CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE?"));
  CHECK(problem("CUDA_PYTHON_STREAM_DESTROY_SYNCMODE=4").ends_with("_SYNC_MODE?"));
  CHECK(problem("CUGUARD_WIBBLE=1") == "'CUGUARD_WIBBLE' is not a setting and is ignored");
}

TEST_CASE("a log path expands its three escapes") {
  const std::vector<std::string> environment{"RANKS=8", "RANK=3", "JOB=../a", "DIR=/var/log"};
  const auto expand = [&](const char* pattern) {
    return expand_log_path(pattern, 42, environment);
  };
  CHECK(expand("r%q{RANK}-%p-100%%p").path == "r3-42-100%p");
  CHECK(expand("%q{DIR}/%q{JOB}").path == "/var/log/.._a");
  CHECK(expand("a%q{NONE}b").path == "ab");
  CHECK(expand("a%q{NONE}b").unset_variable == "NONE");
}

TEST_CASE("any value is either refused in one clean line or shown back as it parses") {
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 20'000; ++round) {
    const SettingSpec& spec = setting_specs()[random() % setting_specs().size()];
    const std::string text = random_text(
        random, 4,
        {"0", "1", "4", "99", "-", "+", ".", "e", "s", " ", "%", "%q{", "}", "json", "On"});
    Settings settings;
    const auto problem = apply_setting(spec, text, settings);
    Settings again;
    if (!problem) spec.parse(spec.show(settings), again);
    accepted += problem ? 0 : 1;
    const bool clean = !problem || printable(*problem) == *problem;
    if (!clean || spec.show(again) != spec.show(settings)) FAIL(spec.variable << '=' << text);
  }
  CHECK(accepted > 1000);
}

}  // namespace cuguard
