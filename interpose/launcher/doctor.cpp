// cuguard doctor
#include <iomanip>
#include <iostream>

#include "interpose/launcher/commands.hpp"
#include "interpose/launcher/diagnosis.hpp"
#include "interpose/launcher/installation.hpp"
#include "interpose/launcher/json_output.hpp"
#include "policy/text.hpp"

namespace cuguard::launcher {
namespace {

void print_row(const std::string& label, const std::string& value, int width = 12) {
  std::cout << std::left << std::setw(width) << label << printable(value) << '\n';
}

void print_item(std::string_view name, const std::string& value) {
  print_row("  " + std::string(name), value, 42);
}

void print_text(const Diagnosis& diagnosis) {
  print_row("cuguard", CUGUARD_VERSION);
  print_row("library", diagnosis.library.empty() ? "not found" : diagnosis.library);
  print_row("platform", diagnosis.platform.name + " (" + diagnosis.platform.details + ")");
  const auto& driver = diagnosis.driver;
  print_row("driver", driver ? driver->path + " (CUDA " + driver->cuda_version + ")" : "not found");
  int ordinal = 0;
  for (const auto& [name, limited] : diagnosis.devices) {
    print_row("device " + std::to_string(ordinal++),
              name + (limited ? ": limited (no concurrent managed access)" : ": not limited"));
  }
  if (!diagnosis.devices.empty()) {
    print_row("sync mode",
              "use " + std::to_string(diagnosis.sync_mode) + ": " + diagnosis.sync_mode_reason);
  }
  if (!diagnosis.routes.empty()) std::cout << "\nroutes\n";
  for (const auto& [name, state] : diagnosis.routes) print_item(name, state);
  std::cout << "\nsettings\n";
  for (const SettingSpec& spec : setting_specs()) {
    const std::string value = spec.show(diagnosis.settings);
    const char* remark = value.empty() ? "unset" : value == spec.show({}) ? " (default)" : "";
    print_item(spec.variable, value + remark);
  }
  std::cout << (diagnosis.problems.empty() ? "\nno problems found\n" : "\n");
  for (const std::string& problem : diagnosis.problems) print_row("problem", problem);
}

}  // namespace

int doctor(bool as_json) {
  const Diagnosis diagnosis = diagnose();
  if (as_json) {
    std::cout << to_json(diagnosis);
  } else {
    print_text(diagnosis);
  }
  return diagnosis.problems.empty() ? 0 : 1;
}

void self_test() {
  load_driver();
  os::become({find_scenario_runner().string(), "--self-test", "--library",
              os::injectable_path(find_library()).string()});
}

}  // namespace cuguard::launcher
