#include "interpose/launcher/merged_logs.hpp"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <iostream>
#include <map>
#include <set>

#include "interpose/launcher/commands.hpp"
#include "interpose/launcher/log_reader.hpp"
#include "policy/utf8_path.hpp"

namespace cuguard::launcher {
namespace {
namespace fs = std::filesystem;

// Saturates: a count that wrapped round could make many errors read as none.
void add_to(std::uint64_t& total, std::uint64_t more) {
  total += std::min(more, UINT64_MAX - total);
}

// Prints the first 100 messages of one kind, and then only how many more there were.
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
  std::map<std::string, MergedFinding> findings;  // by fingerprint
  SummaryRecord totals;
  std::set<fs::path> seen;
  Complaints unreadable{"lines or files could not be read"};
  Complaints remarks{"remarks are left out"};

  void add(LoggedFinding finding, const std::string& log) {
    MergedFinding& merged = findings[finding.fingerprint];
    if (merged.processes++ == 0) {
      merged.example = std::move(finding.record);
      merged.log = log;
    }
    add_to(merged.count, 1);
  }

  void add(const SummaryRecord::Repeat& repeat, const std::string& log) {
    if (repeat.count == 0) return;
    MergedFinding& merged = findings[repeat.fingerprint];
    if (merged.count == 0) {
      const CheckSpec* spec = find_check(repeat.check);
      merged.example = {.check = repeat.check,
                        .severity = spec ? spec->severity : Severity::error,
                        .message = "only its repeats are in these logs"};
      merged.log = log;
    }
    add_to(merged.count, repeat.count);
  }

  void add(std::istream& log, const std::string& name) {
    read_log(log, [&](std::uint64_t number, LogLine line) {
      const auto at = [&] { return name + ':' + std::to_string(number) + ": "; };
      if (auto* finding = std::get_if<LoggedFinding>(&line)) add(std::move(*finding), name);
      if (auto* summary = std::get_if<SummaryRecord>(&line)) {
        add_to(totals.suppressed, summary->suppressed);
        for (const SummaryRecord::Repeat& repeat : summary->repeats) add(repeat, name);
      }
      if (auto* trouble = std::get_if<TroubleRecord>(&line)) {
        remarks.add(at() + trouble->message);
        totals.stopped |= trouble->stopped;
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

}  // namespace

MergedLogs merge_logs(const std::vector<std::string>& names) {
  Merge merge;
  for (const std::string& name : names) merge.add(name);
  merge.remarks.finish();
  merge.unreadable.finish();
  MergedLogs logs{.totals = merge.totals, .had_bad_input = merge.unreadable.any()};
  logs.findings.reserve(merge.findings.size());
  for (auto& [key, finding] : merge.findings) {
    add_to(logs.totals.count_of(finding.example.severity), finding.count);
    logs.findings.emplace_back(std::move(finding)).fingerprint = key;
  }
  std::ranges::sort(logs.findings, std::greater{}, [](const MergedFinding& finding) {
    return std::tie(finding.example.severity, finding.count, finding.fingerprint);
  });
  return logs;
}

std::string describe_count(const MergedFinding& finding) {
  std::string text = finding.count == 1 ? "once" : std::to_string(finding.count) + " times";
  if (finding.processes > 1) text += " in " + std::to_string(finding.processes) + " processes";
  return text;
}

}  // namespace cuguard::launcher
