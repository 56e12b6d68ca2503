#include "interpose/launcher/merged_logs.hpp"

#include <algorithm>
#include <limits>
#include <tuple>

namespace cuguard::launcher {
namespace {

// A count that wrapped round could make an error read as none.
void add_to(std::uint64_t& total, std::uint64_t more) {
  total += std::min(more, std::numeric_limits<std::uint64_t>::max() - total);
}

FindingRecord stand_in_for(const SummaryRecord::Repeat& repeat) {
  const CheckSpec* spec = find_check(repeat.check);
  return {.check = repeat.check,
          .severity = spec ? spec->severity : Severity::error,
          .message = "only its repeats are in these logs"};
}

}  // namespace

void MergedLogs::add(LoggedFinding finding, const std::string& log) {
  MergedFinding& merged = findings_[finding.fingerprint];
  if (merged.processes++ == 0) {
    merged.example = std::move(finding.record);
    merged.log = log;
  }
  add_to(merged.count, 1);
}

void MergedLogs::add(const SummaryRecord& summary, const std::string& log) {
  add_to(suppressed_, summary.suppressed);
  for (const SummaryRecord::Repeat& repeat : summary.repeats) {
    if (repeat.count == 0) continue;
    MergedFinding& merged = findings_[repeat.fingerprint];
    if (merged.count == 0) {
      merged.example = stand_in_for(repeat);
      merged.log = log;
    }
    add_to(merged.count, repeat.count);
  }
}

std::vector<MergedFinding> MergedLogs::take_worst_first() {
  std::vector<MergedFinding> ranked;
  ranked.reserve(findings_.size());
  for (auto& [key, finding] : findings_) ranked.emplace_back(std::move(finding)).fingerprint = key;
  findings_.clear();
  std::ranges::sort(ranked, std::greater{}, [](const MergedFinding& finding) {
    return std::tie(finding.example.severity, finding.count, finding.fingerprint);
  });
  return ranked;
}

SummaryRecord MergedLogs::totals() const {
  SummaryRecord totals{.suppressed = suppressed_};
  for (const auto& [key, finding] : findings_) {
    add_to(totals.count_of(finding.example.severity), finding.count);
  }
  return totals;
}

std::string describe_count(const MergedFinding& finding) {
  std::string text = finding.count == 1 ? "once" : std::to_string(finding.count) + " times";
  if (finding.processes > 1) text += " in " + std::to_string(finding.processes) + " processes";
  return text;
}

}  // namespace cuguard::launcher
