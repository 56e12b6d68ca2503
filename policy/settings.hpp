#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "policy/checks.hpp"

namespace cuguard {

enum class OnFinding { protect, report, abort };
enum class ManagedFault { explain, heal, ignore };
enum class Format { text, json };

struct Settings {
  int sync_mode = 0;
  std::chrono::duration<double> sync_timeout{30};
  OnFinding on_finding = OnFinding::protect;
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

}  // namespace cuguard
