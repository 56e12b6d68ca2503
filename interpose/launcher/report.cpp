// cuguard report
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>
#include <set>

#include "interpose/launcher/commands.hpp"
#include "interpose/launcher/merged_logs.hpp"
#include "policy/suppressions.hpp"
#include "policy/text.hpp"
#include "policy/utf8_path.hpp"

namespace cuguard::launcher {
namespace {
namespace fs = std::filesystem;

void print_text(const std::vector<MergedFinding>& findings, const SummaryRecord& totals) {
  const bool colour = os::output_is_terminal() && os::variable("NO_COLOR").value_or("").empty() &&
                      os::variable("TERM") != "dumb";
  for (const MergedFinding& finding : findings) {
    FindingRecord shown = finding.example;
    shown.pid = 0;
    std::cout << to_text(shown, colour) << "  seen: " << describe_count(finding) << "\n\n";
  }
  std::cout << to_text(totals, colour) << "  distinct findings: " << findings.size() << '\n';
}

// Throws if the file holds anything else, as when a shell wildcard made a log the flag's value.
std::vector<Suppression> existing_suppressions(const fs::path& path) {
  if (!fs::is_regular_file(path)) return {};
  std::string contents(max_suppression_file_size + 1, '\0');
  std::ifstream file(path, std::ios::binary);
  contents.resize(file.read(contents.data(), std::ssize(contents)).gcount());
  ParsedSuppressions parsed = parse_suppressions(contents);
  if (!parsed.problems.empty()) {
    throw os::Failure("will not add suppressions to " + path.string() + ": " + parsed.problems[0],
                      os::Failure::usage);
  }
  return std::move(parsed.suppressions);
}

// Keeps the existing lines: the findings that they suppress are not in the logs.
void add_suppressions(const fs::path& path, const std::vector<Suppression>& existing,
                      const std::vector<MergedFinding>& findings) {
  std::ofstream file(path, std::ios::app);
  std::set<std::string> written;
  for (const MergedFinding& merged : findings) {
    const FindingRecord& finding = merged.example;
    if (is_suppressed(finding, existing)) continue;
    if (const auto line = suppression_for(finding); !line) {
      complain("no suppression for a finding without frames; to hide all of its kind, add " +
               finding.check + ":*");
    } else if (written.insert(*line).second) {
      file << "\n# " << printable(finding.message) << '\n' << *line << '\n';
    }
  }
  if (!file.flush()) {
    throw os::Failure("cannot write " + path.string() + ": " + std::strerror(errno));
  }
}

}  // namespace

int report(const ReportOptions& options) {
  const fs::path suppressions = utf8_path(options.suppressions_to_write);
  const std::vector<Suppression> existing = existing_suppressions(suppressions);

  const MergedLogs logs = merge_logs(options.logs);
  const auto& [findings, totals, had_bad_input] = logs;
  if (options.as_sarif) {
    write_sarif(std::cout, logs);
  } else if (!findings.empty() || !had_bad_input) {
    print_text(findings, totals);
  }
  if (!suppressions.empty()) add_suppressions(suppressions, existing, findings);
  if (had_bad_input) return 1;
  return totals.errors != 0 || totals.warnings != 0 || totals.stopped ? options.error_exitcode : 0;
}

}  // namespace cuguard::launcher
