#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "policy/log_record.hpp"
#include "policy/text.hpp"

namespace cuguard {
namespace {

constexpr std::size_t line_width = 100;
constexpr std::size_t least_frame_column = 28;
constexpr std::size_t greatest_frame_column = 40;
constexpr std::size_t longest_function = 60;

constexpr std::string_view bold = "1";
constexpr std::array<std::string_view, 3> severity_styles{"1;36", "1;33", "1;31"};

std::string styled(std::string_view text, std::string_view style, bool colour) {
  return colour ? fmt::format("\x1b[{}m{}\x1b[0m", style, text) : std::string(text);
}

std::string prefix(std::uint32_t pid) {
  return pid == 0 ? "cuguard" : fmt::format("=={}== cuguard", pid);
}

// Replaces what stands between each outermost pair of brackets with dots.
std::string elide(std::string_view name, char open, char close) {
  std::string shortened;
  int depth = 0;
  for (const char letter : name) {
    if (letter == close && depth > 0) --depth;
    if (depth == 0) shortened += letter;
    if (depth > 0 && shortened.back() == open) shortened += "...";
    if (letter == open) ++depth;
  }
  return depth == 0 ? shortened : std::string(name);  // operator< does not pair up
}

std::string short_function(std::string name) {
  if (name.find('(') == name.npos) name += "()";
  if (name.size() > longest_function) name = elide(name, '<', '>');
  if (name.size() > longest_function) name = elide(name, '(', ')');
  return name;
}

std::string heading(const StackRecord& stack) {
  const std::string thread = stack.tid == 0 ? "" : fmt::format(", thread {}", stack.tid);
  return fmt::format("  {}{}:", printable(stack.label), thread);
}

std::string stack_text(const StackRecord& stack, std::size_t column) {
  std::string text;
  std::string line = heading(stack);
  const auto start_line = [&] {
    text += line + '\n';
    line.assign(column, ' ');
  };
  if (line.size() >= column) start_line();
  line.resize(column, ' ');
  if (stack.frames.empty()) line += "(no stack kept)";
  for (const FrameRecord& frame : stack.frames) {
    const std::string described = describe(frame);
    if (&frame != stack.frames.data()) {
      const bool fits = line.size() + 5 + described.size() <= line_width;
      if (!fits) start_line();
      line += fits ? "  <  " : "<  ";
    }
    line += described;
  }
  if (!stack.test.empty()) {
    start_line();
    line += "in test " + printable(stack.test);
  }
  return text + line + '\n';
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

std::string describe(const FrameRecord& frame) {
  const std::string place = frame.line != 0 || frame.python
                                ? fmt::format("{}:{}", base_name(frame.file), frame.line)
                                : fmt::format("{}+{:#x}", base_name(frame.module), frame.offset);
  if (frame.function.empty()) return printable(place);
  return printable(frame.python ? place + " in " + frame.function
                                : short_function(frame.function) + " " + place);
}

std::string to_text(const FindingRecord& finding, bool colour) {
  std::string text =
      fmt::format("{} {}: {}\n", prefix(finding.pid),
                  styled(fmt::format("{} {}", name_of(finding.severity), printable(finding.check)),
                         severity_styles[static_cast<std::size_t>(finding.severity)], colour),
                  styled(printable(finding.message), bold, colour));
  if (!finding.action.empty()) text += fmt::format("  action: {}\n", printable(finding.action));
  std::size_t column = least_frame_column;
  for (const StackRecord& stack : finding.stacks) {
    const std::size_t needed = heading(stack).size() + 2;
    if (needed <= greatest_frame_column) column = std::max(column, needed);
  }
  for (const StackRecord& stack : finding.stacks) text += stack_text(stack, column);
  if (!finding.fix.empty()) text += fmt::format("  fix: {}\n", printable(finding.fix));
  return text;
}

std::string to_text(const SummaryRecord& summary, bool colour) {
  std::string text =
      fmt::format("{} {}: {}, {}", prefix(summary.pid), styled("summary", bold, colour),
                  counted(summary.errors, "error"), counted(summary.warnings, "warning"));
  if (summary.notes != 0) text += ", " + counted(summary.notes, "note");
  if (summary.suppressed != 0) text += fmt::format(", {} suppressed", summary.suppressed);
  text += summary.stopped ? ", but checking stopped early\n" : "\n";
  for (const auto& repeat : summary.repeats) {
    text += fmt::format("  {} of {}{}{}\n", counted(repeat.count, "repeat"), repeat.check,
                        repeat.place.empty() ? "" : " at ", repeat.place);
  }
  for (const auto& [name, count] : summary.calls) {
    text += fmt::format("  {}: {}\n", name, counted(count, "call"));
  }
  return text;
}

std::string to_text(const TroubleRecord& trouble, bool colour) {
  return fmt::format("{}: {}\n", prefix(trouble.pid),
                     styled(printable(trouble.message), bold, colour));
}

}  // namespace cuguard
