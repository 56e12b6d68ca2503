#include "policy/suppressions.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "policy/text.hpp"

namespace cuguard {
namespace {

constexpr std::size_t most_problems = 20;

bool matches_check(std::string_view pattern, std::string_view check) {
  return matches_pattern(fmt::format("^{}$", pattern), check);
}

// A # starts a comment only after a space, since names have them too, as in "{lambda()#1}".
std::string_view without_comment(std::string_view line) {
  line = trim(line);
  if (line.starts_with('#')) return {};
  return trim(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
}

// The name in "name", with each \xNN decoded. Empty if it is malformed.
std::string decode_name(std::string_view text) {
  if (text.size() < 2 || text.front() != '"' || text.back() != '"') return {};
  std::string name;
  for (text = text.substr(1, text.size() - 2); !text.empty();) {
    auto byte = static_cast<unsigned char>(text[0]);
    const bool is_escape = byte == '\\';
    if (is_escape && (text.size() < 4 || text[1] != 'x' ||
                      std::from_chars(&text[2], &text[2] + 2, byte, 16).ptr != &text[2] + 2)) {
      return {};
    }
    name += static_cast<char>(byte);
    text.remove_prefix(is_escape ? 4 : 1);
  }
  return name;
}

std::optional<std::string> add_line(std::string_view line, std::vector<Suppression>& suppressions) {
  const std::size_t separator = line.find_first_of(":=");
  if (separator == line.npos) return "expected check:pattern, not " + quoted_input(line);
  if (line.find('\0') != line.npos) return "it holds a NUL character";
  const bool is_exact = line[separator] == '=';
  const std::string_view rest = trim(line.substr(separator + 1));
  Suppression suppression{fold_name(trim(line.substr(0, separator))),
                          is_exact ? decode_name(rest) : std::string(unquote(rest)), is_exact};
  const auto named = [&](const CheckSpec& spec) {
    return matches_check(suppression.check, spec.name);
  };
  if (std::ranges::none_of(check_specs(), named)) {
    return "no check is named " + quoted_input(line.substr(0, separator));
  }
  if (suppression.pattern.empty()) {
    return is_exact ? R"(expected a name in double quotes after =, with \ only in \xNN)"
                    : "the pattern is missing; * matches everything";
  }
  suppressions.push_back(std::move(suppression));
  return std::nullopt;
}

bool matches_stack(std::string_view pattern, const StackRecord& stack) {
  const auto in = [&](std::string_view text) {
    return !text.empty() && matches_pattern(pattern, text);
  };
  const auto in_path = [&](std::string_view path) { return in(path) || in(base_name(path)); };
  return in(stack.test) || std::ranges::any_of(stack.frames, [&](const FrameRecord& frame) {
           const std::string_view function = frame.function;
           return in(function) || in(function.substr(0, function.find('('))) ||
                  in_path(frame.file) || in_path(frame.module);
         });
}

// The CUDA runtime is in every stack, so naming it would hide the whole check.
bool is_cuda_runtime(const FrameRecord& frame) {
  const std::string_view name = frame.function;
  const bool api_call =
      name.starts_with("cuda") && name.size() > 4 && name[4] >= 'A' && name[4] <= 'Z';
  return api_call || name.starts_with("libcudart_static") || name.starts_with("__cudart") ||
         base_name(frame.module).find("cudart") != name.npos;
}

// The innermost frame that tells this place from others, or nothing.
std::string_view name_of_place(const FindingRecord& finding) {
  for (const StackRecord& stack : finding.stacks) {
    // Under Python the native frames are the binding's, which every call site shares.
    const auto python = std::ranges::find(stack.frames, true, &FrameRecord::python);
    if (python != stack.frames.end() && !python->file.empty()) {
      // "<module>", "__del__" and their like are found in every file.
      const bool common = python->function.find_first_of("<_") == 0 || python->function.empty();
      return common ? base_name(python->file) : std::string_view(python->function);
    }
    for (const FrameRecord& frame : stack.frames) {
      if (is_cuda_runtime(frame)) continue;
      if (!frame.function.empty()) return frame.function;
      if (!base_name(frame.module).empty()) return base_name(frame.module);
    }
  }
  return {};
}

}  // namespace

ParsedSuppressions parse_suppressions(std::string_view file_contents) {
  if (file_contents.size() > max_suppression_file_size) {
    return {.problems = {fmt::format("it is larger than {} MiB", max_suppression_file_size >> 20)}};
  }
  if (file_contents.starts_with("\xff\xfe") || file_contents.starts_with("\xfe\xff")) {
    return {.problems = {"it is in UTF-16; save it as UTF-8"}};
  }
  ParsedSuppressions parsed;
  std::size_t bad_lines = 0;
  for (std::size_t number = 1; !file_contents.empty(); ++number) {
    const std::size_t end = std::min(file_contents.find_first_of("\r\n"), file_contents.size());
    const std::string_view line = without_comment(file_contents.substr(0, end));
    file_contents.remove_prefix(end);
    if (file_contents.starts_with('\r')) file_contents.remove_prefix(1);
    if (file_contents.starts_with('\n')) file_contents.remove_prefix(1);
    const auto problem = line.empty() ? std::nullopt : add_line(line, parsed.suppressions);
    if (problem && ++bad_lines <= most_problems) {
      parsed.problems.push_back(fmt::format("line {}: {}", number, *problem));
    }
  }
  if (bad_lines > most_problems) {
    parsed.problems.push_back(fmt::format("{} more lines are unusable", bad_lines - most_problems));
  }
  return parsed;
}

bool matches_pattern(std::string_view pattern, std::string_view text) {
  bool at_start = pattern.starts_with('^');
  if (at_start) pattern.remove_prefix(1);
  const bool at_end = pattern.ends_with('$');
  if (at_end) pattern.remove_suffix(1);
  // Each piece between stars is matched at its first occurrence, so no backtracking is needed.
  for (;; at_start = false) {
    const std::size_t star = pattern.find('*');
    const std::string_view piece = pattern.substr(0, star);
    if (star == pattern.npos && at_end) return at_start ? text == piece : text.ends_with(piece);
    const std::size_t found = text.find(piece);
    if (found == text.npos || (at_start && found != 0)) return false;
    if (star == pattern.npos) return true;
    text.remove_prefix(found + piece.size());
    pattern.remove_prefix(star + 1);
  }
}

bool is_suppressed(const FindingRecord& finding, std::span<const Suppression> suppressions) {
  return std::ranges::any_of(suppressions, [&](const Suppression& suppression) {
    const std::string_view pattern = suppression.pattern;
    if (!matches_check(suppression.check, finding.check)) return false;
    if (suppression.is_exact) return pattern == as_logged(name_of_place(finding));
    if (pattern.starts_with('@')) return matches_pattern(pattern.substr(1), name_of_place(finding));
    const auto in = [&](const StackRecord& stack) { return matches_stack(pattern, stack); };
    return pattern == "*" || std::ranges::any_of(finding.stacks, in);
  });
}

std::optional<std::string> suppression_for(const FindingRecord& finding) {
  const std::string place = as_logged(name_of_place(finding));
  if (place.empty() || find_check(finding.check) == nullptr) return std::nullopt;
  const auto is_literal = [](char letter) {
    return letter >= ' ' && letter <= '~' && letter != '*';
  };
  if (std::ranges::all_of(place, is_literal) && place.find(" #") == place.npos) {
    return fmt::format("{}:@^{}$", finding.check, place);
  }
  std::string name;
  for (const char letter : place) {
    const bool starts_comment = letter == '#' && name.ends_with(' ');
    name += letter == '\\' ? "\\x5c" : starts_comment ? "\\x23" : std::string(1, letter);
  }
  return fmt::format("{}=\"{}\"", finding.check, printable(name));
}

}  // namespace cuguard
