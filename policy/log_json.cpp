#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "policy/log_record.hpp"
#include "policy/text.hpp"

namespace cuguard {
namespace {

// Only strings go through the JSON library: the destructor of its arrays and objects allocates, and
// so would end the host when memory has run out.
using Json = nlohmann::json;

// ASCII only, so that no reader's encoding or idea of a line break matters.
std::string as_json(std::string_view text) {
  return Json(std::string(text)).dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::string as_json(const FrameRecord& frame) {
  return fmt::format(R"({{"function":{},"file":{},"line":{},"module":{},"offset":{},"python":{}}})",
                     as_json(frame.function), as_json(frame.file), frame.line,
                     as_json(frame.module), frame.offset, frame.python);
}

std::string as_json(const SummaryRecord::Repeat& repeat) {
  return fmt::format(R"({{"fingerprint":{},"check":{},"count":{}}})", as_json(repeat.fingerprint),
                     as_json(repeat.check), repeat.count);
}

std::string as_json(const SummaryRecord::Calls& calls) {
  return fmt::format("{}:{}", as_json(calls.name), calls.count);
}

std::string as_json(const StackRecord& stack);

std::string joined(const auto& items) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ",") + as_json(item);
  return text;
}

std::string as_json(const StackRecord& stack) {
  return fmt::format(R"({{"label":{},"tid":{},"test":{},"frames":[{}]}})", as_json(stack.label),
                     stack.tid, as_json(stack.test), joined(stack.frames));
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
  return fmt::format(R"({{"version":{},"check":{},"severity":"{}","action":{},"message":{},)"
                     R"("fix":{},"pid":{},"tid":{},"fingerprint":"{}","stacks":[{}]}})"
                     "\n",
                     log_format_version, as_json(finding.check), name_of(finding.severity),
                     as_json(finding.action), as_json(finding.message), as_json(finding.fix),
                     finding.pid, finding.tid, fingerprint(finding), joined(finding.stacks));
}

std::string to_json_line(const SummaryRecord& summary) {
  return fmt::format(R"({{"version":{},"pid":{},"summary":{{"errors":{},"warnings":{},"notes":{},)"
                     R"("suppressed":{},"repeats":[{}],"calls":{{{}}}}}}})"
                     "\n",
                     log_format_version, summary.pid, summary.errors, summary.warnings,
                     summary.notes, summary.suppressed, joined(summary.repeats),
                     joined(summary.calls));
}

std::string to_json_line(const TroubleRecord& trouble) {
  return fmt::format("{{\"version\":{},\"pid\":{},\"trouble\":{}}}\n", log_format_version,
                     trouble.pid, as_json(trouble.message));
}

std::string_view format_stop(std::span<char> buffer, std::uint32_t pid, const char* reason,
                             bool as_json) {
  const char* json = R"({{"version":{0},"pid":{1},"trouble":"{2}: {3:.200}","stopped":true}})";
  char* end = fmt::format_to_n(buffer.data(), buffer.size() - 1,
                               fmt::runtime(as_json ? json : "=={1}== cuguard: {2}: {3:.200}"),
                               log_format_version, pid,
                               "checking has stopped, and later calls pass unchecked", reason)
                  .out;
  *end = '\n';
  return {buffer.data(), end + 1};
}

std::string as_logged(std::string_view text) {
  return Json::parse(as_json(text)).get<std::string>();
}

}  // namespace cuguard
