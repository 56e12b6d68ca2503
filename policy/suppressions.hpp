// Suppressions in the sanitizers' one-line form, check:pattern. docs/reports.md has the format.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "policy/log_record.hpp"

namespace cuguard {

inline constexpr std::size_t max_suppression_file_size = 4 << 20;

struct Suppression {
  std::string check;  // a check's name, in which * stands for any text
  std::string pattern;
  bool is_exact = false;  // check="name": `pattern` is the whole name of the place

  bool operator==(const Suppression&) const = default;
};

struct ParsedSuppressions {
  std::vector<Suppression> suppressions;
  std::vector<std::string> problems;  // "line 3: ..."; the other lines still hold
};

ParsedSuppressions parse_suppressions(std::string_view file_contents);

// Whether `pattern` occurs in `text`. * stands for any text, ^ and $ anchor the ends.
bool matches_pattern(std::string_view pattern, std::string_view text);

// Whether one of them names the check, and a function, file, module or test in any of the stacks.
bool is_suppressed(const FindingRecord& finding, std::span<const Suppression> suppressions);

// A line, without its newline, that suppresses `finding` by the name of its place. Nothing if
// the place has no name.
std::optional<std::string> suppression_for(const FindingRecord& finding);

}  // namespace cuguard
