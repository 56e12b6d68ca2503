#include "launcher/json_output.hpp"

#include <cctype>
#include <set>

#include <nlohmann/json.hpp>

#include "policy/utf8_path.hpp"

namespace cuguard::launcher {
namespace {
namespace fs = std::filesystem;

using Json = nlohmann::ordered_json;

std::string as_document(const Json& object) {
  return object.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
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

// Empty if the file lies outside the root.
fs::path within(const fs::path& root, const fs::path& file) {
  std::error_code unreadable;
  const fs::path relative = fs::relative(root / file, root, unreadable);
  return relative.empty() || *relative.begin() == ".." ? fs::path() : relative;
}

std::string uri(const fs::path& root, const fs::path& file) {
  const fs::path relative = within(root, file);
  const std::string path = (relative.empty() ? file : relative).generic_string();
  std::string text;
  if (relative.empty() && file.is_absolute()) text = path[0] == '/' ? "file://" : "file:///";
  for (const unsigned char byte : path) {
    if (std::isalnum(byte) || std::string_view("/-._~").find(char(byte)) != std::string::npos) {
      text += char(byte);
    } else {
      text += {'%', "0123456789ABCDEF"[byte >> 4], "0123456789ABCDEF"[byte & 15]};
    }
  }
  return text;
}

Json location(const fs::path& root, const FrameRecord& frame) {
  Json place = Json::object();
  if (const std::string& file = frame.file.empty() ? frame.module : frame.file; !file.empty()) {
    Json& physical = place["physicalLocation"];
    physical["artifactLocation"]["uri"] = uri(root, utf8_path(file));
    if (frame.line != 0) physical["region"]["startLine"] = frame.line;
    if (!frame.module.empty()) physical["address"]["relativeAddress"] = frame.offset;
  }
  if (!frame.function.empty()) place["logicalLocations"][0]["fullyQualifiedName"] = frame.function;
  return place;
}

// The innermost frame in the project's own source, else with any source, else in any module. The
// log is the last resort, since GitHub rejects a whole upload for one result that names no file.
FrameRecord frame_to_annotate(const fs::path& root, const MergedFinding& merged) {
  const auto rank_of = [&](const FrameRecord& frame) {
    if (frame.file.empty() || frame.line == 0) return frame.module.empty() ? 0 : 1;
    const bool own = !within(root, utf8_path(frame.file)).empty() && !frame.file.starts_with('<') &&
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

Json sarif_result(const fs::path& root, const MergedFinding& merged) {
  const FindingRecord& finding = merged.example;
  std::string text = finding.message + "\nseen: " + describe_count(merged);
  if (!finding.action.empty()) text += "\naction: " + finding.action;
  if (!finding.fix.empty()) text += "\nfix: " + finding.fix;
  Json result = {{"ruleId", finding.check},
                 {"level", name_of(finding.severity)},
                 {"message", message(text)},
                 {"occurrenceCount", merged.count},
                 {"partialFingerprints", {{"cuguard/v1", merged.fingerprint}}}};
  result["locations"][0] = location(root, frame_to_annotate(root, merged));
  // The schema forbids two equal stacks, as streams that were forked in a loop have.
  std::set<std::string> listed;
  for (const StackRecord& stack : finding.stacks) {
    Json frames = Json::array();
    for (const FrameRecord& frame : stack.frames) {
      frames.push_back({{"location", location(root, frame)}, {"threadId", stack.tid}});
    }
    const std::string test = stack.test.empty() ? "" : " in test " + stack.test;
    const Json item = {{"message", message(stack.label + test)}, {"frames", frames}};
    if (listed.insert(as_document(item)).second) result["stacks"].push_back(item);
  }
  return result;
}

}  // namespace

std::string to_sarif(const std::vector<MergedFinding>& findings, const fs::path& source_root,
                     bool all_logs_were_read) {
  Json run;
  Json& tool = run["tool"]["driver"] = {{"name", "cuguard"}, {"version", CUGUARD_VERSION}};
  for (const CheckSpec& spec : check_specs()) {
    tool["rules"].push_back({{"id", spec.name},
                             {"shortDescription", message(spec.meaning)},
                             {"fullDescription", message(spec.meaning)},
                             {"help", message(spec.fix)},
                             {"defaultConfiguration", {{"level", name_of(spec.severity)}}}});
  }
  run["invocations"][0]["executionSuccessful"] = all_logs_were_read;
  Json& results = run["results"] = Json::array();
  for (const MergedFinding& finding : findings) {
    results.push_back(sarif_result(source_root, finding));
  }
  return as_document({{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                      {"version", "2.1.0"},
                      {"runs", Json::array({std::move(run)})}});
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
  return as_document(document);
}

}  // namespace cuguard::launcher
