#include "tests/scenarios/harness/judge.hpp"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <sstream>

namespace scenarios {
namespace {

using Json = nlohmann::json;

bool contains(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

// "cuLaunchKernel" is not a word of "cuLaunchKernelEx failed".
bool has_word(const std::string& text, const std::string& word) {
  for (auto at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
    if (std::isalpha(static_cast<unsigned char>(text[at + word.size()])) == 0) return true;
  }
  return false;
}

// A line that is not JSON stays as a string.
std::vector<Json> parse_log(const std::string& log) {
  std::vector<Json> records;
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    const Json record = Json::parse(line, nullptr, false);
    records.push_back(record.is_object() ? record : Json(line));
  }
  return records;
}

std::string describe(Ending ending) {
  constexpr const char* names[] = {"a clean exit",  "a failed check", "a crash",
                                   "an abort",      "a hang",         "a crash or a failed check",
                                   "another ending"};
  return names[static_cast<int>(ending)];
}

Ending ending_of(const os::Exit& exit) {
  if (exit.kind == os::Exit::faulted) return Ending::crashes;
  if (exit.kind == os::Exit::aborted) return Ending::aborts;
  if (exit.kind == os::Exit::timed_out || exit.kind == os::Exit::killed) return Ending::unspecified;
  if (exit.status == 0) return Ending::fine;
  if (exit.status == failed_status) return Ending::fails;
  return exit.status == hung_status ? Ending::hangs : Ending::unspecified;
}

// qemu says so when a process dies of a signal, which a scenario's own child may be meant to.
std::string without_emulator_lines(std::string output) {
  for (std::size_t at; (at = output.find("qemu: uncaught target signal")) != output.npos;) {
    output.erase(at, std::min(output.find('\n', at), output.size()) + 1 - at);
  }
  return output;
}

void judge_ending(Ending expected, const std::string& output, const Run& run, Problems& problems) {
  const Ending found = ending_of(run.exit);
  const bool either =
      expected == Ending::crashes_or_fails && (found == Ending::crashes || found == Ending::fails);
  if (found != expected && !either) {
    const std::string got = run.exit.kind == os::Exit::timed_out ? "a time-out" : describe(found);
    problems.push_back("expected " + describe(expected) + ", got " + got + " (" +
                       std::to_string(run.exit.status) + ")");
  } else if (found == Ending::fine ? without_emulator_lines(run.output) != output
                                   : !contains(run.output, output)) {
    problems.push_back("expected the output '" + output + "'");
  }
}

bool has_label(const std::string& pattern, const std::string& label) {
  if (!pattern.ends_with('*')) return label == pattern;
  return label.starts_with(pattern.substr(0, pattern.size() - 1));
}

bool fits(const Stack& expected, const Json& stack, const Json& finding) {
  const Json& frames = stack.at("frames");
  return has_label(expected.label, stack.at("label")) &&
         (!expected.other_thread || stack.at("tid") != finding.at("tid")) &&
         std::ranges::any_of(frames, [&](const Json& frame) {
           return contains(frame.value("function", ""), expected.function);
         });
}

bool has_check(const std::string& alternatives, const Json& finding) {
  return contains("|" + alternatives + "|", "|" + finding.at("check").get<std::string>() + "|");
}

// What the finding lacks; empty when it is as expected.
std::string mismatch(const Report& expected, const Json& finding) {
  if (!expected.severity.empty() && finding.at("severity") != expected.severity) {
    return "the severity " + expected.severity;
  }
  for (const std::string& word : expected.words) {
    if (!has_word(finding.at("message"), word)) return "'" + word + "' in its message";
  }
  for (const Stack& wanted : expected.stacks) {
    const auto is_it = [&](const Json& stack) { return fits(wanted, stack, finding); };
    if (std::ranges::any_of(finding.at("stacks"), is_it)) continue;
    return "the stack '" + wanted.label + "'" + (wanted.function.empty() ? "" : " through ") +
           wanted.function + (wanted.other_thread ? " from another thread" : "");
  }
  return {};
}

void judge_findings(const Expectation& expected, std::vector<Json> findings, Problems& problems) {
  for (const Report& report : expected.reports) {
    std::string lack;
    const int found = static_cast<int>(std::erase_if(findings, [&](const Json& finding) {
      if (!has_check(report.check, finding)) return false;
      const std::string missing = mismatch(report, finding);
      if (!missing.empty()) lack = "; one lacks " + missing;
      return missing.empty();
    }));
    if (found == report.times || (report.or_more && found > report.times)) continue;
    problems.push_back("expected " + std::to_string(report.times) + " " + report.check + ", got " +
                       std::to_string(found) + lack);
  }
  for (const Json& finding : findings) {
    const auto tolerates = [&](const std::string& check) { return has_check(check, finding); };
    if (std::ranges::any_of(expected.tolerated, tolerates)) continue;
    problems.push_back("unexpected " + finding.at("check").get<std::string>());
  }
}

void judge_trouble(const std::vector<std::string>& words, const std::vector<Json>& troubles,
                   Problems& problems) {
  if (troubles.size() != (words.empty() ? 0 : 1)) {
    problems.push_back("got " + std::to_string(troubles.size()) + " messages about cuguard itself");
    return;
  }
  for (const std::string& word : words) {
    if (!contains(troubles[0].at("trouble"), word)) problems.push_back("the message lacks " + word);
  }
}

void judge_counts(const Expectation& expected, const std::vector<Json>& summaries,
                  Problems& problems) {
  for (const auto& [call, times] : expected.calls) {
    int counted = 0;
    for (const Json& summary : summaries)
      counted += summary.at("summary").at("calls").value(call, 0);
    if (counted == times) continue;
    problems.push_back("the summary counts " + std::to_string(counted) + " " + call + ", not " +
                       std::to_string(times));
  }
}

}  // namespace

bool escaped_by_luck(const Expectation& expected, const Run& run, const Machine& machine) {
  return !machine.fake && expected.bare == Ending::crashes_or_fails &&
         ending_of(run.exit) == Ending::fine;
}

Problems judge_bare(const Expectation& expected, const Run& run, const Machine& machine) {
  Problems problems;
  // A real driver that reads freed memory need not crash every time, or in the same way.
  const bool misbehaved =
      !machine.fake && ending_of(run.exit) != Ending::fine &&
      (expected.bare == Ending::crashes || expected.bare == Ending::crashes_or_fails);
  const std::string output = expected.bare == expected.guarded ? expected.output : "";
  if (!misbehaved) judge_ending(expected.bare, output, run, problems);
  if (!contains(run.output, expected.bare_symptom)) {
    problems.push_back("expected the symptom '" + expected.bare_symptom + "'");
  }
  return problems;
}

Problems judge_guarded(const Expectation& expected, const Run& run) {
  Problems problems;
  judge_ending(expected.guarded, expected.output, run, problems);

  std::vector<Json> findings, troubles, summaries;
  for (const Json& record : parse_log(run.log)) {
    if (record.contains("check")) {
      findings.push_back(record);
      for (const char* key : {"version", "severity", "action", "message", "pid", "tid", "stacks"}) {
        if (!record.contains(key)) return {std::string("a finding lacks ") + key};
      }
    } else if (record.contains("trouble")) {
      troubles.push_back(record);
    } else if (record.contains("summary")) {
      summaries.push_back(record);
    } else {
      problems.emplace_back("a line of the log is not a record");
    }
  }
  if (!summaries.empty() && findings.empty() && expected.calls.empty()) {
    problems.emplace_back("a summary, though nothing was found");
  }
  judge_findings(expected, findings, problems);
  judge_trouble(expected.trouble, troubles, problems);
  judge_counts(expected, summaries, problems);
  return problems;
}

std::string digest(const std::string& log) {
  std::string text;
  for (const Json& record : parse_log(log)) {
    if (record.contains("summary")) continue;
    if (!record.contains("check")) {
      text += record.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
      continue;
    }
    text += record.value("severity", "") + " " + record.value("check", "") + ": " +
            record.value("message", "") + " -> " + record.value("action", "");
    for (const Json& stack : record.value("stacks", Json::array())) {
      text += " [" + stack.value("label", "") + "]";
    }
    text += "\n";
  }
  return text;
}

}  // namespace scenarios
