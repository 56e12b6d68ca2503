// The subcommands, once their flags are parsed. Each returns the exit status or throws os::Failure.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interpose/launcher/programs.hpp"
#include "policy/settings.hpp"

namespace cuguard::launcher {

// One line on standard error.
void complain(std::string_view message);

// The declaration behind a flag such as "--format", or null.
const SettingSpec* find_setting(std::string_view flag);
// Sets or removes that flag's variable, for the programs started from now on.
void export_setting(std::string_view flag, const std::optional<std::string>& value);
// A value of --log-file that stands for exactly this path.
std::string literal_log_pattern(const std::filesystem::path& path);

// The settings come from the environment.
[[noreturn]] void run(const os::Command& command, bool require_cuda);

int doctor(bool as_json);
[[noreturn]] void self_test();

struct ReportOptions {
  std::vector<std::string> logs;
  bool as_sarif = false;
  std::string suppressions_to_write;
  int error_exitcode = 0;
};
int report(const ReportOptions& options);

}  // namespace cuguard::launcher
