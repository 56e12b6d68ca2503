#pragma once

#include <ostream>

#include "policy/log_record.hpp"

namespace cuguard::launcher {

struct MergedFinding {
  std::string fingerprint;
  FindingRecord example;
  std::string log;  // where the example is
  std::uint64_t count = 0;
  std::uint64_t processes = 0;  // the number of its lines, since a process logs a finding once
};

struct MergedLogs {
  std::vector<MergedFinding> findings;  // ordered by severity, and then by count
  SummaryRecord totals;
  bool had_bad_input = false;  // a line or file could not be read
};

// Each name is a JSON log, a folder of them, or "-". What cannot be read is named on standard
// error. Memory use grows only with the number of distinct findings.
MergedLogs merge_logs(const std::vector<std::string>& names);

// "7 times in 2 processes"
std::string describe_count(const MergedFinding& finding);

// SARIF 2.1.0. Files under the working directory are given relative to it, as code scanning needs.
void write_sarif(std::ostream& out, const MergedLogs& logs);

}  // namespace cuguard::launcher
