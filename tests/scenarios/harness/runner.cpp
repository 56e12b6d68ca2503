#include "tests/scenarios/harness/runner.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <random>
#include <sstream>
#include <thread>

#include "policy/utf8_path.hpp"
#include "tests/scenarios/harness/judge.hpp"

namespace scenarios {
namespace {

namespace fs = std::filesystem;

enum Verdict { passed, failed, skipped };

struct Outcome {
  Verdict verdict = passed;
  std::string details;  // of a skipped scenario, the reason
};

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(cuguard::utf8_path(path)).rdbuf();
  return text.str();
}

std::string indented(const std::string& prefix, const std::string& text) {
  std::string result;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    result.append("    ").append(prefix).append(line).append("\n");
  }
  return result;
}

os::Environment environment_for(const Scenario& scenario) {
  os::Environment variables = os::environment();
  std::erase_if(variables, [](const auto& variable) {
    const std::string& name = variable.first;
    return name.starts_with("CUGUARD_") || name.starts_with("CUDA_PYTHON_STREAM_") ||
           name.starts_with("FAKE_CUDA_");
  });
  // Loading a kernel at its first launch would wait for the kernels that are being held.
  variables["CUDA_MODULE_LOADING"] = "EAGER";
  variables["SCENARIO_BLOCK"] = std::to_string(scenario.block);
  for (const auto& [name, value] : scenario.settings) variables[name] = value;
  return variables;
}

class Suite {
 public:
  Suite(const Options& options, const Machine& machine) : options_(options), machine_(machine) {
    while (!fs::create_directory(folder_ = fs::temp_directory_path() / unique_name())) {
    }
  }
  Suite(const Suite&) = delete;
  Suite& operator=(const Suite&) = delete;
  ~Suite() {
    std::error_code still_open;  // on Windows, by a program that was killed a moment ago
    fs::remove_all(folder_, still_open);
  }

  Outcome try_scenario(const Scenario& scenario) const {
    for (const Need& need : scenario.requirements) {
      if (!need.is_met(machine_)) return {skipped, std::string("needs ") + need.what};
    }
    const Expectation& expected = scenario.expected;
    const bool bare = scenario.has_bare_run && expected.bare != Ending::unspecified &&
                      !options_.self_test && !options_.guarded_only;
    if (!bare && options_.library.empty()) return {skipped, "needs --library"};

    Outcome outcome;
    bool was_lucky = false;
    if (bare) {
      const Run run = start(scenario, false);
      was_lucky = escaped_by_luck(expected, run, machine_);
      if (!was_lucky) record("bare", run, judge_bare(expected, run, machine_), outcome);
    }
    if (!options_.library.empty()) {
      const Run run = start(scenario, true);
      record("guarded", run, judge_guarded(expected, run), outcome);
    }
    if (was_lucky && outcome.verdict == passed) {
      return {skipped, "proves nothing, since the bare driver did not reuse the address"};
    }
    return outcome;
  }

 private:
  static std::string unique_name() {
    return "cuguard-scenarios-" + std::to_string(std::random_device()());
  }

  Run start(const Scenario& scenario, bool guarded) const {
    const std::string stem = (folder_ / std::to_string(serial_++)).string();
    os::Command command{.words = {os::executable_path(), "--run", scenario.name},
                        .emulator = options_.emulator,
                        .environment = environment_for(scenario),
                        .output_file = stem + ".out",
                        .timeout = std::chrono::seconds(rounds(options_.timeout_seconds))};
    if (guarded) {
      command.guard_library = fs::absolute(cuguard::utf8_path(options_.library)).string();
      command.environment["CUGUARD_FORMAT"] = "json";
      command.environment["CUGUARD_LOG_FILE"] = stem + ".log";
    }
    const os::Exit exit = os::run(command);
    return {exit, read_file(command.output_file), read_file(stem + ".log")};
  }

  void record(const std::string& kind, const Run& run, const Problems& problems,
              Outcome& outcome) const {
    if (!problems.empty()) outcome.verdict = failed;
    if (problems.empty() && !options_.verbose) return;
    for (const std::string& problem : problems) outcome.details += indented(kind + ": ", problem);
    outcome.details += indented(kind + " printed: ", run.output);
    outcome.details += indented(kind + " logged: ", digest(run.log));
  }

  const Options& options_;
  Machine machine_;
  fs::path folder_;
  mutable std::atomic<int> serial_{0};
};

std::vector<const Scenario*> select(const Options& options) {
  std::vector<const Scenario*> chosen;
  for (const Scenario& scenario : all_scenarios()) {
    const auto matches = [&](const std::string& part) {
      return scenario.name.find(part) != std::string::npos;
    };
    if ((options.self_test && !scenario.self_test) || scenario.name == options.except) continue;
    if (options.filters.empty() || std::ranges::any_of(options.filters, matches)) {
      chosen.push_back(&scenario);
    }
  }
  std::ranges::sort(chosen, {}, &Scenario::name);
  if (chosen.empty()) throw std::runtime_error("no scenario has such a name; see --list");
  const auto twice = std::ranges::adjacent_find(chosen, {}, &Scenario::name);
  if (twice != chosen.end()) throw std::logic_error("two scenarios are called " + (*twice)->name);
  return chosen;
}

Machine examine_machine() {
  CHECK(cuInit(0));
  Machine machine{.fake = driver_is_fake(), .limited = device_is_limited()};
  CHECK(cuDriverGetVersion(&machine.driver_version));
  char name[256] = {};
  CHECK(cuDeviceGetName(name, sizeof name, 0));
  std::printf("%s, driver version %d%s\n", name, machine.driver_version,
              machine.limited ? ", limited" : "");
  return machine;
}

}  // namespace

int run_suite(const Options& options) {
  const std::vector<const Scenario*> chosen = select(options);
  if (options.list) {
    for (const Scenario* scenario : chosen) std::puts(scenario->name.c_str());
    return 0;
  }

  if (!options.library.empty() && !is_regular_file(cuguard::utf8_path(options.library))) {
    throw std::runtime_error("there is no library at " + options.library);
  }
  const Suite suite(options, examine_machine());
  std::atomic<std::size_t> next{0};
  std::mutex print_mutex;
  int totals[3] = {};
  std::map<std::string, int> skips;
  const auto work = [&] {
    for (std::size_t index = next++; index < chosen.size(); index = next++) {
      Outcome outcome;
      try {
        outcome = suite.try_scenario(*chosen[index]);
      } catch (const std::exception& error) {
        outcome = {failed, indented("", error.what())};
      }
      const std::lock_guard lock(print_mutex);
      ++totals[outcome.verdict];
      if (outcome.verdict == skipped) {
        ++skips[outcome.details];
        if (!options.verbose) continue;
        outcome.details = indented("", outcome.details);
      }
      if (outcome.verdict == passed && !options.verbose && !options.self_test) continue;
      constexpr const char* labels[] = {"ok", "FAILED", "skipped"};
      std::printf("%-7s %s\n%s", labels[outcome.verdict], chosen[index]->name.c_str(),
                  outcome.details.c_str());
      std::fflush(stdout);
    }
  };
  std::vector<std::thread> workers(options.jobs);
  for (std::thread& worker : workers) worker = std::thread(work);
  for (std::thread& worker : workers) worker.join();

  for (const auto& [reason, count] : skips) std::printf("%d skipped: %s\n", count, reason.c_str());
  std::printf("%d passed, %d failed, %d skipped\n", totals[passed], totals[failed],
              totals[skipped]);
  return totals[failed] == 0 ? 0 : 1;
}

int run_body(const std::string& name) {
  const char* block = std::getenv("SCENARIO_BLOCK");
  const Scenario* scenario = find_scenario(name, block != nullptr ? std::stoul(block) : 0);
  if (scenario == nullptr) throw std::runtime_error("no scenario is called " + name);
  if (!scenario->starts_cold) use_device();
  scenario->body();
  return 0;
}

}  // namespace scenarios
