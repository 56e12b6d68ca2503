#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "policy/checks.hpp"

namespace cuguard {

enum class OnFinding { protect, report, abort };
enum class ManagedFault { explain, heal, ignore };
enum class MemoryCheck { graphs, full, off };
enum class Format { text, json };

inline constexpr int max_num_callers = 128;

struct Settings {
  int sync_mode = 0;
  std::chrono::duration<double> sync_timeout{30};
  OnFinding on_finding = OnFinding::protect;
  MemoryCheck memory_check = MemoryCheck::graphs;
  bool emulate_limited_managed = false;
  ManagedFault managed_fault = ManagedFault::explain;
  bool leak_check = false;
  std::string log_file;
  Format format = Format::text;
  Severity print_level = Severity::warning;
  int num_callers = 16;
  std::string suppressions;
  std::optional<int> error_exitcode;
};

// The one declaration of a setting. Flags, help and the docs' table are derived from it.
struct SettingSpec {
  std::string_view variable;
  std::string_view flag;        // with its dashes
  std::string_view value_name;  // for usage lines; empty for a switch
  std::string_view values;      // completes "expected ..."
  std::string_view help;
  bool (*parse)(std::string_view text, Settings& settings);
  // As it would be typed; empty when unset. `show({})` is the default.
  std::string (*show)(const Settings& settings);

  bool is_switch() const { return value_name.empty(); }
};

std::span<const SettingSpec> setting_specs();

// Ignores letter case, and spaces and quotes around the value; empty text changes nothing.
// A bad value changes nothing either, and gives "bad value 'x': expected ...".
std::optional<std::string> apply_setting(const SettingSpec& spec, std::string_view text,
                                         Settings& settings);

struct ParsedSettings {
  Settings settings;
  std::vector<std::string> problems;  // a line for each bad value or misspelt variable
};

// `environment` holds NAME=value entries.
ParsedSettings parse_settings(std::span<const std::string> environment);

}  // namespace cuguard
