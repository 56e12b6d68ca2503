// cuguard report
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>
#include <set>

#include "interpose/launcher/commands.hpp"
#include "interpose/launcher/json_output.hpp"
#include "interpose/launcher/merged_logs.hpp"
#include "interpose/launcher/system.hpp"
#include "policy/suppressions.hpp"
#include "policy/text.hpp"
#include "policy/utf8_path.hpp"

namespace cuguard::launcher {
namespace {
namespace fs = std::filesystem;

// Names the first few of a kind, and counts the rest.
class Complaints {
 public:
  explicit Complaints(const char* kind) : kind_(kind) {}

  void add(const std::string& message) {
    if (++count_ <= most_named) complain(message);
  }
  void finish() const {
    if (count_ > most_named) complain(std::to_string(count_ - most_named) + " more " + kind_);
  }
  bool any() const { return count_ != 0; }

 private:
  static constexpr std::uint64_t most_named = 100;
  const char* kind_;
  std::uint64_t count_ = 0;
};

struct Merge {
  MergedLogs merged;
  std::set<fs::path> seen;
  bool checking_stopped = false;
  Complaints unreadable{"lines or files could not be read"};
  Complaints remarks{"remarks are left out"};

  void add(std::istream& log, const std::string& name) {
    read_log(log, [&](std::uint64_t number, LogLine line) {
      const auto at = [&] { return name + ':' + std::to_string(number) + ": "; };
      if (auto* finding = std::get_if<LoggedFinding>(&line)) merged.add(std::move(*finding), name);
      if (auto* summary = std::get_if<SummaryRecord>(&line)) merged.add(*summary, name);
      if (auto* trouble = std::get_if<TroubleRecord>(&line)) {
        remarks.add(at() + trouble->message);
        checking_stopped |= trouble->stopped;
      }
      if (auto* bad = std::get_if<BadLine>(&line)) {
        (bad->cut_off ? remarks : unreadable).add(at() + bad->reason);
      }
    });
  }

  void add(const std::string& name) {
    if (name == "-") return add(std::cin, "standard input");
    // Overlapping wildcards must not count a log twice. A pipe has no canonical path.
    std::error_code no_path;
    const fs::path path = fs::canonical(utf8_path(name), no_path);
    if (!no_path && !seen.insert(path).second) return;
    if (!no_path && fs::is_directory(path)) {
      for (const fs::path& entry :
           std::set<fs::path>(fs::directory_iterator(utf8_path(name)), {})) {
        if (!fs::is_directory(entry)) add(entry.string());
      }
      return;
    }
    std::ifstream log(utf8_path(name), std::ios::binary);
    if (!log) return unreadable.add("cannot open " + name + ": " + std::strerror(errno));
    add(log, name);
  }
};

void print_text(const std::vector<MergedFinding>& findings, const SummaryRecord& totals) {
  const bool colour = os::output_takes_colour();
  for (const MergedFinding& finding : findings) {
    FindingRecord shown = finding.example;
    shown.pid = 0;
    std::cout << to_text(shown, colour) << "  seen: " << describe_count(finding) << "\n\n";
  }
  std::cout << to_text(totals, colour) << "  distinct findings: " << findings.size() << '\n';
}

// Refuses anything but suppressions, such as a log that a wildcard put in this place.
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

// Appends, since a run under the old lines does not log what they hide.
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

  Merge merge;
  for (const std::string& name : options.logs) merge.add(name);
  merge.remarks.finish();
  merge.unreadable.finish();

  SummaryRecord totals = merge.merged.totals();
  totals.stopped = merge.checking_stopped;
  const std::vector<MergedFinding> findings = merge.merged.take_worst_first();
  if (options.as_sarif) {
    write_sarif(std::cout, findings, !merge.unreadable.any() && !totals.stopped);
  } else if (!findings.empty() || !merge.unreadable.any()) {
    print_text(findings, totals);
  }
  if (!suppressions.empty()) add_suppressions(suppressions, existing, findings);
  if (merge.unreadable.any()) return 1;
  return totals.errors != 0 || totals.warnings != 0 || totals.stopped ? options.error_exitcode : 0;
}

}  // namespace cuguard::launcher
