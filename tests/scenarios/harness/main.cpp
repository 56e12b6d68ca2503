#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>

#include "tests/scenarios/harness/runner.hpp"
#include "tests/scenarios/os/os.hpp"

namespace {

int parse_and_run(const std::vector<std::string>& words) {
  // The runner's own command line, for which building the parser would cost more than most bodies.
  if (words.size() == 2 && words[0] == "--run") return scenarios::run_body(words[1]);

  scenarios::Options options;
  std::string body;

  CLI::App app("Runs small CUDA programs, bare and guarded, on the driver that the system finds.");
  app.add_option("names", options.filters, "Only the scenarios whose names contain one of these");
  app.add_option("--except", options.except, "Not the scenario of this name");
  CLI::Option* library =
      app.add_option("--library", options.library, "cuguard's library; without it, only bare runs");
  app.add_flag("--guarded-only", options.guarded_only, "Leave out the bare runs")->needs(library);
  app.add_flag("--self-test", options.self_test, "Only the main scenarios, and only guarded")
      ->needs(library);
  app.add_option("--emulator", options.emulator, "The command that runs this program's kind")
      ->delimiter(' ')
      ->allow_extra_args(false);
  app.add_option("-j,--jobs", options.jobs, "Scenarios at a time")->check(CLI::Range(1, 256));
  app.add_option("--timeout", options.timeout_seconds, "Seconds for each run")
      ->check(CLI::Range(1, 100'000));
  app.add_flag("-v,--verbose", options.verbose, "Show every scenario, with what it reported");
  app.add_flag("--list", options.list, "Print the names and run nothing");
  app.add_option("--run", body, "Run this one body here, with the settings of the environment");
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));  // CLI11 takes them from the back
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  }
  return body.empty() ? scenarios::run_suite(options) : scenarios::run_body(body);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return parse_and_run(scenarios::os::arguments(argc, argv));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cuguard-scenarios: %s\n", error.what());
    return 2;
  }
}
