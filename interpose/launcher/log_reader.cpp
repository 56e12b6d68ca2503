#include "interpose/launcher/log_reader.hpp"

#include <memory>

#include <nlohmann/json.hpp>

#include "policy/text.hpp"

namespace cuguard::launcher {
namespace {

using Json = nlohmann::json;

// It cannot occur inside a JSON string, where quotes are escaped.
constexpr std::string_view record_start = R"({"version":)";

[[noreturn]] void reject(const std::string& key, const char* fault) {
  throw std::invalid_argument(quoted_input(key) + fault);
}

// Null if the key is absent. Throws if its value has another type.
const Json* member(const Json& object, const std::string& key, Json::value_t type) {
  if (!object.is_object()) reject(key, " should be inside an object");
  const auto found = object.find(key);
  if (found == object.end()) return nullptr;
  if (found->type() != type) reject(key, " has the wrong type");
  return &*found;
}

template <class Value>
void read(const Json& object, const std::string& key, Value& value) {
  static const Json::value_t type = Json(Value{}).type();
  const Json* found = member(object, key, type);
  if (!found) return;
  value = found->get<Value>();
  if (found->is_number() && *found != value) reject(key, " is out of range");
}

const Json& nested(const Json& object, const std::string& key, Json::value_t type) {
  static const Json nothing;
  const Json* found = member(object, key, type);
  return found ? *found : nothing;
}

void require(const Json& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (!object.contains(key)) reject(key, " is missing");
  }
}

// Such items are skipped: a line full of "{}," would take forty times its size as records.
bool is_empty_object(const Json& item) { return item.is_object() && item.empty(); }

StackRecord read_stack(const Json& object) {
  StackRecord stack;
  read(object, "label", stack.label);
  read(object, "tid", stack.tid);
  read(object, "test", stack.test);
  for (const Json& item : nested(object, "frames", Json::value_t::array)) {
    if (is_empty_object(item)) continue;
    FrameRecord& frame = stack.frames.emplace_back();
    read(item, "function", frame.function);
    read(item, "file", frame.file);
    read(item, "line", frame.line);
    read(item, "module", frame.module);
    read(item, "offset", frame.offset);
    read(item, "python", frame.python);
  }
  return stack;
}

LoggedFinding read_finding(const Json& object) {
  require(object, {"check", "severity", "message"});
  LoggedFinding logged;
  FindingRecord& finding = logged.record;
  std::string severity_name;
  read(object, "severity", severity_name);
  const auto severity = find_severity(severity_name);
  if (!severity) reject(severity_name, " is not a severity");
  finding.severity = *severity;
  read(object, "check", finding.check);
  read(object, "action", finding.action);
  read(object, "message", finding.message);
  read(object, "fix", finding.fix);
  read(object, "pid", finding.pid);
  read(object, "tid", finding.tid);
  for (const Json& item : nested(object, "stacks", Json::value_t::array)) {
    if (!is_empty_object(item)) finding.stacks.push_back(read_stack(item));
  }
  read(object, "fingerprint", logged.fingerprint);
  if (logged.fingerprint.empty()) logged.fingerprint = fingerprint(finding);
  return logged;
}

SummaryRecord read_summary(const Json& object) {
  SummaryRecord summary;
  read(object, "suppressed", summary.suppressed);
  for (const Json& item : nested(object, "repeats", Json::value_t::array)) {
    require(item, {"fingerprint", "check", "count"});
    SummaryRecord::Repeat& repeat = summary.repeats.emplace_back();
    read(item, "fingerprint", repeat.fingerprint);
    read(item, "check", repeat.check);
    read(item, "count", repeat.count);
  }
  const Json& calls = nested(object, "calls", Json::value_t::object);
  for (const auto& item : calls.items()) {
    SummaryRecord::Calls& entry = summary.calls.emplace_back();
    entry.name = item.key();
    read(calls, entry.name, entry.count);
  }
  return summary;
}

LogLine read_record(const Json& object) {
  require(object, {"version"});
  unsigned version = 0;
  read(object, "version", version);
  if (version != log_format_version) {
    return BadLine{"it is in version " + std::to_string(version) +
                   " of the format, and this cuguard reads version " +
                   std::to_string(log_format_version)};
  }
  if (const Json* summary = member(object, "summary", Json::value_t::object)) {
    return read_summary(*summary);
  }
  if (!object.contains("trouble")) return read_finding(object);
  TroubleRecord trouble;
  read(object, "trouble", trouble.message);
  read(object, "stopped", trouble.stopped);
  return trouble;
}

LogLine parse_line(std::string_view line, bool is_unterminated) {
  if (line.starts_with("==")) return BadLine{"it is a text report; run with --format json"};
  // The JSON parser would stop at a NUL, and accept the line without reading the rest.
  if (line.find('\0') != line.npos) return BadLine{"it holds a NUL byte; a log must be in UTF-8"};
  try {
    return read_record(Json::parse(line));
  } catch (const Json::parse_error& error) {
    if (line.starts_with('{') && error.byte > line.size()) {
      return is_unterminated ? BadLine{"the last line is cut off", true}
                             : BadLine{"a JSON object is cut off, as when the disk is full"};
    }
    return BadLine{"expected one JSON object a line; it fails at column " +
                   std::to_string(error.byte)};
  } catch (const Json::out_of_range&) {
    return BadLine{"a number is out of range"};
  } catch (const std::invalid_argument& error) {
    return BadLine{error.what()};
  }
}

}  // namespace

void read_log(std::istream& log, const std::function<void(std::uint64_t, LogLine)>& take) {
  const auto buffer = std::make_unique_for_overwrite<char[]>(max_log_line_size + 1);
  for (std::uint64_t number = 1; log.good(); ++number) {
    log.getline(buffer.get(), max_log_line_size + 1);
    if (log.bad()) return take(number, BadLine{"the file cannot be read"});
    if (log.fail() && !log.eof()) {
      // Skipping to the next line might never end, as with /dev/zero.
      return take(number, BadLine{"it is longer than " + std::to_string(max_log_line_size >> 20) +
                                  " MiB, so the rest of the file is not read"});
    }
    const std::size_t size = log.gcount() - (log.eof() ? 0 : 1);
    std::string_view line = trim({buffer.get(), size});
    // A record that was cut off has no newline, so the next process's record follows on its line.
    const bool is_whole = line.find(record_start, 1) == line.npos || Json::accept(line);
    while (!line.empty()) {
      const std::string_view record = is_whole ? line : line.substr(0, line.find(record_start, 1));
      line.remove_prefix(record.size());
      take(number, parse_line(record, line.empty() && log.eof()));
    }
  }
}

}  // namespace cuguard::launcher
