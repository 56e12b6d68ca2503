// The subcommands, once their flags are parsed. Each returns the exit status or throws os::Failure.
#pragma once

#include <array>
#include <string_view>

#include "interpose/launcher/programs.hpp"
#include "interpose/launcher/system.hpp"
#include "policy/settings.hpp"

namespace cuguard::launcher {

// These look beside the command, which may be in a build folder or under any prefix. They throw
// os::Failure, saying where they looked.
std::filesystem::path find_library();
std::filesystem::path find_scenario_runner();

// Prints one line on standard error.
void complain(std::string_view message);

// The declaration behind a flag such as "--format", or null.
const SettingSpec* find_setting(std::string_view flag);
// Sets or removes that flag's variable, for the programs started from now on.
void export_setting(std::string_view flag, const std::optional<std::string>& value);
// A value of --log-file that stands for exactly this path.
std::string literal_log_pattern(const std::filesystem::path& path);

// Takes its settings from the environment, where export_setting() has put the flags.
[[noreturn]] void run(const os::Command& command, bool require_cuda);

int doctor(bool as_json);
[[noreturn]] void self_test();

// Proves that calls are intercepted: a guarded copy of this command makes one harmless CUDA call by
// one route, and the library's summary must count it exactly once. check_route() starts that copy,
// replacing the settings in this process's environment, and probe_route() runs in it.
inline const std::array route_names{"direct link", os::look_up_function_name, "cuGetProcAddress",
                                    "cuGetProcAddress_v2"};
inline constexpr const char* probe_subcommand = "probe-route";
struct RouteCheck {
  bool healthy = false;
  std::string state;
};
RouteCheck check_route(const std::filesystem::path& library, const std::string& route);
int probe_route(const std::string& route);

struct ReportOptions {
  std::vector<std::string> logs;
  bool as_sarif = false;
  std::string suppressions_to_write;
  int error_exitcode = 0;
};
int report(const ReportOptions& options);

}  // namespace cuguard::launcher
