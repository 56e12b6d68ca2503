// Reading JSON logs, a line at a time. docs/reports.md has the format.
#pragma once

#include <cstddef>
#include <functional>
#include <istream>
#include <string>
#include <variant>

#include "policy/log_record.hpp"

namespace cuguard::launcher {

inline constexpr std::size_t max_log_line_size = 4 << 20;

struct LoggedFinding {
  std::string fingerprint;
  FindingRecord record;
};

struct BadLine {
  std::string reason;
  bool cut_off = false;  // an unfinished last line, as a crash leaves it
};

using LogLine = std::variant<LoggedFinding, SummaryRecord, TroubleRecord, BadLine>;

// Gives each record, with the number of its line.
void read_log(std::istream& log, const std::function<void(std::uint64_t, LogLine)>& take);

}  // namespace cuguard::launcher
