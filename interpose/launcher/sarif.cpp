// Merged findings as SARIF, for code scanning.
#include <cctype>
#include <filesystem>
#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "interpose/launcher/merged_logs.hpp"
#include "policy/utf8_path.hpp"

namespace cuguard::launcher {
namespace {
namespace fs = std::filesystem;

using Json = nlohmann::ordered_json;

std::string dump(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

// Leaves off the closing brace, so that a long last member can be streamed after it.
std::string dump_unclosed(const Json& object) {
  std::string text = dump(object);
  text.pop_back();
  return text;
}

// In SARIF's messages, braces are placeholders and brackets are links.
Json message(std::string_view text) {
  std::string literal;
  for (const char letter : text) {
    if (letter == '{' || letter == '}') literal += letter;
    if (letter == '[' || letter == ']') literal += '\\';
    literal += letter;
  }
  return {{"text", literal}};
}

struct Artifact {
  std::string uri;
  bool is_in_project;  // under the working directory
};

Artifact find_artifact(std::string_view name) {
  static const fs::path root = fs::current_path();
  constexpr std::size_t longest_path = 32767;  // Windows' limit, which is above Linux's
  const fs::path file = utf8_path(name.substr(0, longest_path));
  std::error_code missing;
  const fs::path real = fs::canonical(root / file, missing);
  const fs::path relative =
      (missing ? (root / file).lexically_normal() : real).lexically_relative(root);
  const bool is_in_project = !relative.empty() && *relative.begin() != "..";
  const std::string path = (is_in_project ? relative : file).generic_string();
  std::string text;
  if (!is_in_project && file.is_absolute()) text = path[0] == '/' ? "file://" : "file:///";
  for (const unsigned char byte : path) {
    if (std::isalnum(byte) || std::string_view("/-._~").find(char(byte)) != std::string::npos) {
      text += char(byte);
    } else {
      text += {'%', "0123456789ABCDEF"[byte >> 4], "0123456789ABCDEF"[byte & 15]};
    }
  }
  return {text, is_in_project};
}

// Cached, because many frames name the same few files and find_artifact() asks the file system.
const Artifact& artifact(const std::string& name) {
  static std::map<std::string, Artifact> known;
  const auto found = known.find(name);
  return (found != known.end() ? found : known.emplace(name, find_artifact(name)).first)->second;
}

Json location(const FrameRecord& frame) {
  Json place = Json::object();
  if (const std::string& file = frame.file.empty() ? frame.module : frame.file; !file.empty()) {
    Json& physical = place["physicalLocation"];
    physical["artifactLocation"]["uri"] = artifact(file).uri;
    if (frame.line != 0) physical["region"]["startLine"] = frame.line;
    // In the module's own address space. A relativeAddress would need a parentIndex.
    if (!frame.module.empty()) physical["address"]["absoluteAddress"] = frame.offset;
  }
  if (!frame.function.empty()) place["logicalLocations"][0]["fullyQualifiedName"] = frame.function;
  return place;
}

// The innermost frame in the project's own source, else with any source, else in any module. The
// log is the last resort, since GitHub rejects a whole upload for one result that names no file.
FrameRecord frame_to_annotate(const MergedFinding& merged) {
  const auto rank_of = [&](const FrameRecord& frame) {
    if (frame.file.empty() || frame.line == 0) return frame.module.empty() ? 0 : 1;
    const bool own = artifact(frame.file).is_in_project && !frame.file.starts_with('<') &&
                     frame.file.find("site-packages") == std::string::npos;
    return own ? 3 : 2;
  };
  FrameRecord best{.file = merged.log};
  int best_rank = 0;
  for (const StackRecord& stack : merged.example.stacks) {
    for (const FrameRecord& frame : stack.frames) {
      const int rank = rank_of(frame);
      if (rank <= best_rank) continue;
      best = frame;
      best_rank = rank;
    }
  }
  return best;
}

void write_result(std::ostream& out, const MergedFinding& merged) {
  const FindingRecord& finding = merged.example;
  std::string text = finding.message + "\nseen: " + describe_count(merged);
  if (!finding.action.empty()) text += "\naction: " + finding.action;
  if (!finding.fix.empty()) text += "\nfix: " + finding.fix;
  Json result = {{"ruleId", finding.check},
                 {"level", name_of(finding.severity)},
                 {"message", message(text)},
                 {"occurrenceCount", merged.count},
                 {"partialFingerprints", {{"cuguard/v1", merged.fingerprint}}}};
  result["locations"][0] = location(frame_to_annotate(merged));
  out << dump_unclosed(result) << R"(,"stacks":[)";
  // The schema forbids two equal stacks, as streams that were forked in a loop have.
  std::set<std::string> listed;
  for (const StackRecord& stack : finding.stacks) {
    const std::string test = stack.test.empty() ? "" : " in test " + stack.test;
    std::string item = R"({"message":)" + dump(message(stack.label + test)) + R"(,"frames":[)";
    for (const FrameRecord& frame : stack.frames) {
      item += item.back() == '[' ? R"({"location":)" : R"(,{"location":)";
      item += dump(location(frame)) + R"(,"threadId":)" + std::to_string(stack.tid) + '}';
    }
    const auto [kept, is_new] = listed.insert(std::move(item));
    if (is_new) out << (listed.size() == 1 ? "" : ",") << *kept << "]}";
  }
  out << "]}";
}

}  // namespace

void write_sarif(std::ostream& out, const MergedLogs& logs) {
  Json run;
  Json& tool = run["tool"]["driver"] = {{"name", "cuguard"}, {"version", CUGUARD_VERSION}};
  for (const CheckSpec& spec : check_specs()) {
    tool["rules"].push_back({{"id", spec.name},
                             {"shortDescription", message(spec.meaning)},
                             {"fullDescription", message(spec.meaning)},
                             {"help", message(spec.fix)},
                             {"defaultConfiguration", {{"level", name_of(spec.severity)}}}});
  }
  run["invocations"][0]["executionSuccessful"] = !logs.had_bad_input && !logs.totals.stopped;
  out << R"({"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","runs":[)"
      << dump_unclosed(run) << R"(,"results":[)";
  for (const MergedFinding& finding : logs.findings) {
    write_result(out << (&finding == logs.findings.data() ? "\n" : ",\n"), finding);
  }
  out << "\n]}]}\n";
}

}  // namespace cuguard::launcher
