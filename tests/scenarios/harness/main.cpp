#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>

#include "tests/scenarios/harness/runner.hpp"
#include "tests/scenarios/os/os.hpp"

int main(int argc, char** argv) {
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
    const std::vector<std::string> words = scenarios::os::arguments(argc, argv);
    app.parse(std::vector(words.rbegin(), words.rend()));  // CLI11 takes them from the back
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  }

  try {
    return body.empty() ? scenarios::run_suite(options) : scenarios::run_body(body);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cuguard-scenarios: %s\n", error.what());
    return 2;
  }
}
