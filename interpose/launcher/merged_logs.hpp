#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "interpose/launcher/log_reader.hpp"

namespace cuguard::launcher {

struct MergedFinding {
  std::string fingerprint;
  FindingRecord example;
  std::string log;  // where the example is
  std::uint64_t count = 0;
  // A process prints a finding once, so its lines are counted, and no process id need be kept.
  std::uint64_t processes = 0;
};

// Grows with the number of distinct findings, and with nothing else.
class MergedLogs {
 public:
  void add(LoggedFinding finding, const std::string& log);
  void add(const SummaryRecord& summary, const std::string& log);

  // Moves the findings out, ordered by severity and then by count.
  std::vector<MergedFinding> take_worst_first();
  SummaryRecord totals() const;

 private:
  std::map<std::string, MergedFinding> findings_;
  std::uint64_t suppressed_ = 0;
};

// "7 times in 2 processes"
std::string describe_count(const MergedFinding& finding);

}  // namespace cuguard::launcher
