#include "interpose/launcher/json_output.hpp"

#include <cctype>
#include <filesystem>
#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "policy/utf8_path.hpp"

namespace cuguard::launcher {
namespace {
namespace fs = std::filesystem;

using Json = nlohmann::ordered_json;

std::string dump(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', true, Json::error_handler_t::replace);
}

// Without its closing brace, so that a long member can follow without being built as a tree.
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

// Frames name few files, and finding one asks the file system.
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

void write_sarif(std::ostream& out, const std::vector<MergedFinding>& findings, bool is_complete) {
  Json run;
  Json& tool = run["tool"]["driver"] = {{"name", "cuguard"}, {"version", CUGUARD_VERSION}};
  for (const CheckSpec& spec : check_specs()) {
    tool["rules"].push_back({{"id", spec.name},
                             {"shortDescription", message(spec.meaning)},
                             {"fullDescription", message(spec.meaning)},
                             {"help", message(spec.fix)},
                             {"defaultConfiguration", {{"level", name_of(spec.severity)}}}});
  }
  run["invocations"][0]["executionSuccessful"] = is_complete;
  out << R"({"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","runs":[)"
      << dump_unclosed(run) << R"(,"results":[)";
  for (const MergedFinding& finding : findings) {
    write_result(out << (&finding == findings.data() ? "\n" : ",\n"), finding);
  }
  out << "\n]}]}\n";
}

std::string to_json(const Diagnosis& diagnosis) {
  Json document = {
      {"cuguard", CUGUARD_VERSION},
      {"library", diagnosis.library},
      {"platform", {{"name", diagnosis.platform.name}, {"details", diagnosis.platform.details}}},
      {"driver", nullptr},
      {"devices", Json::array()},
      {"sync_mode", {{"use", diagnosis.sync_mode}, {"reason", diagnosis.sync_mode_reason}}},
      {"routes", Json::object()},
      {"settings", Json::object()},
      {"problems", diagnosis.problems}};
  if (const auto& driver = diagnosis.driver) {
    document["driver"] = {{"path", driver->path}, {"cuda_version", driver->cuda_version}};
  }
  for (const Diagnosis::Device& device : diagnosis.devices) {
    document["devices"].push_back({{"name", device.name}, {"limited", device.limited}});
  }
  for (const auto& [name, state] : diagnosis.routes) document["routes"][name] = state;
  for (const SettingSpec& spec : setting_specs()) {
    document["settings"][std::string(spec.variable)] = spec.show(diagnosis.settings);
  }
  return dump(document, 2) + '\n';
}

}  // namespace cuguard::launcher
