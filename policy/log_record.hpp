// What a log holds, as plain data, and its two renderings. docs/reports.md has the formats.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "policy/checks.hpp"

namespace cuguard {

inline constexpr int log_format_version = 1;

// Whatever is unknown is empty or 0.
struct FrameRecord {
  std::string function;
  std::string file;
  std::uint32_t line = 0;
  std::string module;
  std::uint64_t offset = 0;  // the address in the module's file, as addr2line takes it
  bool python = false;
};

struct StackRecord {
  std::string label;
  std::uint32_t tid = 0;
  std::string test;
  std::vector<FrameRecord> frames;  // innermost first
};

struct FindingRecord {
  std::string check;
  Severity severity = Severity::error;
  std::string action;
  std::string message;
  std::string fix;
  std::uint32_t pid = 0;
  std::uint32_t tid = 0;
  std::vector<StackRecord> stacks;  // the first is the finding's place: where it happened
};

// A hash in hex of the check, severity and first stack, the same in every process and whatever
// folder the program is in. Findings that share them are repeats of one another.
std::string fingerprint(const FindingRecord& finding);

// A summary covers what happened since the process's previous one, so that summaries add up.
struct SummaryRecord {
  struct Repeat {
    std::string fingerprint;
    std::string check;
    std::string place;
    std::uint64_t count = 0;  // occurrences besides the one that was printed
  };
  struct Calls {
    std::string name;
    std::uint64_t count = 0;
  };

  std::uint32_t pid = 0;
  // These count repeats too.
  std::uint64_t errors = 0;
  std::uint64_t warnings = 0;
  std::uint64_t notes = 0;
  std::uint64_t suppressed = 0;
  std::vector<Repeat> repeats;
  std::vector<Calls> calls;
  bool stopped = false;  // checking stopped early, so the counts may be too low

  std::uint64_t& count_of(Severity severity) {
    return severity == Severity::error ? errors : severity == Severity::warning ? warnings : notes;
  }
};

struct TroubleRecord {
  std::uint32_t pid = 0;
  std::string message;
  bool stopped = false;  // it says that checking has stopped
};

// "step() solver.cu:88", "pipeline.py:212 in __del__", "libfoo.so+0x1a2b".
std::string describe(const FrameRecord& frame);

// Each rendering ends with a newline. A pid of 0 leaves the "==pid== " prefix out of the text.
std::string to_text(const FindingRecord& finding, bool colour);
std::string to_text(const SummaryRecord& summary, bool colour);
std::string to_text(const TroubleRecord& trouble, bool colour);
std::string to_json_line(const FindingRecord& finding);
std::string to_json_line(const SummaryRecord& summary);
std::string to_json_line(const TroubleRecord& trouble);

// The line that says that checking has stopped, made in `buffer` because memory may have run out.
// `reason` must need no escape in JSON.
std::string_view format_stop(std::span<char> buffer, std::uint32_t pid, const char* reason,
                             bool as_json);

// `text` as a JSON log gives it back: with U+FFFD for invalid UTF-8.
std::string as_logged(std::string_view text);

}  // namespace cuguard
