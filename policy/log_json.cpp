#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "policy/log_record.hpp"
#include "policy/text.hpp"

namespace cuguard {
namespace {

using Json = nlohmann::ordered_json;

// ASCII only, so that no reader's encoding or idea of a line break matters.
std::string as_line(const Json& object) {
  return object.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

Json as_json(const StackRecord& stack) {
  Json frames = Json::array();
  for (const FrameRecord& frame : stack.frames) {
    frames.push_back({{"function", frame.function},
                      {"file", frame.file},
                      {"line", frame.line},
                      {"module", frame.module},
                      {"offset", frame.offset},
                      {"python", frame.python}});
  }
  return {{"label", stack.label}, {"tid", stack.tid}, {"test", stack.test}, {"frames", frames}};
}

}  // namespace

std::string fingerprint(const FindingRecord& finding) {
  std::string identity = fmt::format("{} {}", finding.check, name_of(finding.severity));
  if (!finding.stacks.empty()) {
    // A source line outranks an address, since a compiler may emit one call several times.
    for (const FrameRecord& frame : finding.stacks[0].frames) {
      identity += frame.line != 0
                      ? fmt::format("\n{} {}:{}", frame.function, base_name(frame.file), frame.line)
                      : fmt::format("\n{}+{}", base_name(frame.module), frame.offset);
    }
  }
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a: std::hash may differ between builds
  for (const unsigned char byte : identity) hash = (hash ^ byte) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

std::string to_json_line(const FindingRecord& finding) {
  Json stacks = Json::array();
  for (const StackRecord& stack : finding.stacks) stacks.push_back(as_json(stack));
  return as_line({{"version", log_format_version},
                  {"check", finding.check},
                  {"severity", name_of(finding.severity)},
                  {"action", finding.action},
                  {"message", finding.message},
                  {"fix", finding.fix},
                  {"pid", finding.pid},
                  {"tid", finding.tid},
                  {"fingerprint", fingerprint(finding)},
                  {"stacks", stacks}});
}

std::string to_json_line(const SummaryRecord& summary) {
  Json repeats = Json::array();
  for (const auto& repeat : summary.repeats) {
    repeats.push_back(
        {{"fingerprint", repeat.fingerprint}, {"check", repeat.check}, {"count", repeat.count}});
  }
  Json calls = Json::object();
  for (const auto& [name, count] : summary.calls) calls[name] = count;
  return as_line({{"version", log_format_version},
                  {"pid", summary.pid},
                  {"summary",
                   {{"errors", summary.errors},
                    {"warnings", summary.warnings},
                    {"notes", summary.notes},
                    {"suppressed", summary.suppressed},
                    {"repeats", repeats},
                    {"calls", calls}}}});
}

std::string to_json_line(const TroubleRecord& trouble) {
  return as_line(
      {{"version", log_format_version}, {"pid", trouble.pid}, {"trouble", trouble.message}});
}

}  // namespace cuguard
