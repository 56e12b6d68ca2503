#include "tests/scenarios/harness/scenario.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "tests/scenarios/harness/judge.hpp"
#include "tests/scenarios/os/os.hpp"

namespace scenarios {
namespace {

constexpr Need full_device{"a device with concurrent managed access",
                           [](const Machine& machine) { return !machine.limited; }};
constexpr Need limited_device{"the fake driver's limited device; a GPU runs the emulated form",
                              [](const Machine& machine) { return machine.fake; }};

std::vector<void (*)()>& declaration_blocks() {
  static std::vector<void (*)()> blocks;  // filled during static initialization
  return blocks;
}

std::vector<Scenario> declared_scenarios;
std::size_t block_being_declared = 0;

void declare_block(std::size_t block) {
  block_being_declared = block;
  declaration_blocks()[block]();
}

}  // namespace

constexpr Need fake_driver{"the fake driver", [](const Machine& machine) { return machine.fake; }};
constexpr Need cuda_13{"a CUDA 13 driver",
                       [](const Machine& machine) { return machine.driver_version >= 13000; }};

Stack from_another_thread(const char* label, const char* function) {
  Stack stack(label, function);
  stack.other_thread = true;
  return stack;
}

Scenario& Scenario::set(const std::string& variable, const std::string& value) {
  settings.emplace_back(variable, value);
  return *this;
}

Scenario& Scenario::sync_mode(int mode) {
  return set("CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE", std::to_string(mode));
}

Scenario& Scenario::on(Device kind) {
  if (kind == Device::full) needs(full_device);
  if (kind == Device::limited)
    needs(limited_device).set("FAKE_CUDA_CONCURRENT_MANAGED_ACCESS", "0");
  if (kind == Device::emulated) {
    set("CUGUARD_EMULATE_LIMITED_MANAGED", "1");
    has_bare_run = false;
  }
  return *this;
}

Scenario& Scenario::needs(const Need& need) {
  requirements.push_back(need);
  return *this;
}

Scenario& Scenario::cold() {
  starts_cold = true;
  return *this;
}

Scenario& Scenario::in_self_test(bool included) {
  self_test = included;
  return *this;
}

Scenario& Scenario::bare(Ending ending, const std::string& symptom) {
  expected.bare_symptom = symptom;
  expected.bare = ending;
  return *this;
}

Scenario& Scenario::guarded(Ending ending) {
  expected.guarded = ending;
  return *this;
}

Scenario& Scenario::reports(const Report& report) {
  expected.reports.push_back(report);
  return *this;
}

Scenario& Scenario::tolerates(const std::string& check) {
  expected.tolerated.push_back(check);
  return *this;
}

Scenario& Scenario::complains(const std::vector<std::string>& words) {
  expected.trouble = words;
  return *this;
}

Scenario& Scenario::counts(const std::string& call, int times) {
  if (expected.calls.empty()) set("CUGUARD_PRINT_LEVEL", "note");
  expected.calls.emplace_back(call, times);
  return *this;
}

Scenario& Scenario::prints(const std::string& text) {
  expected.output = text;
  return *this;
}

void Scenario::runs(const std::function<void()>& program) {
  body = program;
  block = block_being_declared;
  declared_scenarios.push_back(*this);
}

void Scenario::runs_with_twin(const std::function<void(bool)>& program) {
  runs([program] { program(true); });
  name += "/twin";
  expected = {};
  runs([program] { program(false); });
}

bool add_block(void (*declare)()) {
  declaration_blocks().push_back(declare);
  return true;
}

const std::vector<Scenario>& all_scenarios() {
  for (std::size_t block = 0; block < declaration_blocks().size(); ++block) declare_block(block);
  return declared_scenarios;
}

const Scenario* find_scenario(const std::string& name, std::size_t first_block) {
  const std::size_t count = declaration_blocks().size();
  for (std::size_t tried = 0; tried < count; ++tried) {
    declared_scenarios.clear();
    declare_block((first_block + tried) % count);
    const auto found = std::ranges::find(declared_scenarios, name, &Scenario::name);
    if (found != declared_scenarios.end()) return &*found;
  }
  return nullptr;
}

std::string name_of(Device device) {
  constexpr const char* names[] = {"any", "full", "limited", "emulated"};
  return names[static_cast<int>(device)];
}

void hangs_here_if_bare() {
  // Not is_guarded(): its calls into the loader crash a bare run under qemu with 64 KiB pages.
  if (os::environment().contains("CUGUARD_LOG_FILE")) return;
  std::thread([] {
    pause_ms(1500);
    std::_Exit(hung_status);
  }).detach();
}

int rounds(int quick) {
  static const bool long_form = os::environment()["LONG_TESTS"] == "1";
  return long_form ? 20 * quick : quick;
}

}  // namespace scenarios
