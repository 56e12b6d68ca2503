// How a scenario is declared. Its body runs in a process of its own, once bare and once guarded.
// Unless it says otherwise, both runs must exit with 0 and print nothing, and the log stays empty.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tests/scenarios/host/host.hpp"

// Opens a block of declarations. The names are numbered, since clang-tidy reads many files as one.
#define SCENARIOS SCENARIOS_NUMBERED(__COUNTER__)
#define SCENARIOS_NUMBERED(number) SCENARIOS_PASTED(number)
#define SCENARIOS_PASTED(number)                                                  \
  static void declare_##number();                                                 \
  static const bool declared_##number = ::scenarios::add_block(declare_##number); \
  static void declare_##number()

namespace scenarios {

enum class Ending {
  fine,
  fails,  // one of the body's own checks
  crashes,
  aborts,
  hangs,
  crashes_or_fails,  // as the driver's allocator decides
  unspecified,       // undefined behaviour, so there is no bare run
};

enum class Device {
  any,
  full,      // has concurrent managed access
  limited,   // lacks it: the fake driver's limited device
  emulated,  // made limited by cuguard, so there is no bare run
};

struct Machine {
  bool fake = false;
  bool limited = false;
  int driver_version = 0;
};

struct Need {
  const char* what;
  bool (*is_met)(const Machine&);
};
extern const Need fake_driver;
extern const Need cuda_13;

struct Stack {
  Stack(const char* stack_label, const char* wanted_function = "")
      : label(stack_label), function(wanted_function) {}
  std::string label;     // a final * stands for any ending
  std::string function;  // part of the name of one of its frames
  bool other_thread = false;
};
// A stack from another thread than the one that reports.
Stack from_another_thread(const char* label, const char* function = "");

struct Report {
  std::string check;               // "one|another" where either name is right
  std::vector<std::string> words;  // in the message
  std::vector<Stack> stacks;
  std::string severity;
  int times = 1;
  bool or_more = false;
};

struct Expectation {
  Ending bare = Ending::fine;
  Ending guarded = Ending::fine;
  std::vector<Report> reports;
  std::vector<std::string> tolerated;              // checks that may appear besides
  std::vector<std::string> trouble;                // words of the one message that is not a finding
  std::vector<std::pair<std::string, int>> calls;  // counts in the summary
  std::string output;
  std::string bare_symptom;
};

struct Scenario {
  explicit Scenario(std::string scenario_name) : name(std::move(scenario_name)) {}

  Scenario& set(const std::string& variable, const std::string& value);
  Scenario& sync_mode(int mode);
  Scenario& on(Device kind);
  Scenario& needs(const Need& need);
  // The body starts the driver itself. Otherwise it finds device 0 in use.
  Scenario& cold();
  // Part of `cuguard doctor --self-test`.
  Scenario& in_self_test(bool included = true);

  // The symptom is part of what a bare run prints, such as the text of the check that fails.
  Scenario& bare(Ending ending, const std::string& symptom = "");
  Scenario& guarded(Ending ending);
  Scenario& reports(const Report& report);
  Scenario& tolerates(const std::string& check);
  Scenario& complains(const std::vector<std::string>& words);
  Scenario& counts(const std::string& call, int times);
  Scenario& prints(const std::string& text);

  // Each of these completes the declaration.
  void runs(const std::function<void()>& program);
  // The expectations are for the program with its mistake. Without, it is the silent twin.
  void runs_with_twin(const std::function<void(bool mistaken)>& program);

  std::string name;
  std::vector<std::pair<std::string, std::string>> settings;
  std::vector<Need> requirements;
  Expectation expected;
  std::function<void()> body;
  std::size_t block = 0;
  bool starts_cold = false;
  bool self_test = false;
  bool has_bare_run = true;
};

// A block runs only when its scenarios are wanted, since declaring all of them takes most of the
// time of a short body's process under an emulator. A process calls one of the other two, once.
bool add_block(void (*declare)());
const std::vector<Scenario>& all_scenarios();
// Tries the blocks in turn, from the given one. Null if there is no such scenario.
const Scenario* find_scenario(const std::string& name, std::size_t first_block);

// "full", "limited" or "emulated", for the names of scenarios that run on several.
std::string name_of(Device device);

// For a body, just before the call that hangs without cuguard. A bare run that is still there 1.5 s
// later ends as a hang; one that is slow to get this far does not.
void hangs_here_if_bare();
// For a body: how many rounds a repeated test makes, which LONG_TESTS=1 multiplies.
int rounds(int quick);

}  // namespace scenarios
