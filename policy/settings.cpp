#include "policy/settings.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

#include <fmt/format.h>

#include "policy/log_path.hpp"
#include "policy/run_state.hpp"
#include "policy/text.hpp"

namespace cuguard {
namespace {

// Each kind of value knows how to parse and show one field of Settings.

template <class Number>
std::optional<Number> number_between(std::string_view text, Number least, Number most) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool whole = error == std::errc{} && end == text.data() + text.size();
  return whole && value >= least && value <= most ? std::optional(value) : std::nullopt;
}

template <auto field, int most>
struct Integer {
  static bool parse(std::string_view text, Settings& settings) {
    const auto value = number_between(text, 0, most);
    if (value) settings.*field = int{*value};
    return value.has_value();
  }
  static std::string show(const Settings& settings) {
    const std::optional<int> value = settings.*field;
    return value ? std::to_string(*value) : "";
  }
};

template <auto field, int most>
struct Seconds {
  static bool parse(std::string_view text, Settings& settings) {
    if (text.ends_with('s') || text.ends_with('S')) text = trim(text.substr(0, text.size() - 1));
    const auto value = number_between<double>(text, 0, most);
    if (value) settings.*field = std::chrono::duration<double>(*value);
    return value.has_value();
  }
  static std::string show(const Settings& settings) {
    return fmt::to_string((settings.*field).count());
  }
};

// `names` lists the type's values in order; any further names are synonyms, in the same order.
template <auto field, const auto& names, std::size_t value_count = names.size()>
struct Choice {
  static bool parse(std::string_view text, Settings& settings) {
    const std::size_t index = std::ranges::find(names, fold_name(text)) - names.begin();
    if (index == names.size()) return false;
    settings.*field = static_cast<std::decay_t<decltype(settings.*field)>>(index % value_count);
    return true;
  }
  static std::string show(const Settings& settings) {
    return std::string(names[static_cast<std::size_t>(settings.*field)]);
  }
};

template <auto field, bool is_pattern>
struct Path {
  static bool parse(std::string_view text, Settings& settings) {
    if (is_pattern && expand_log_path(text, 0, {}).malformed) return false;
    settings.*field = text;
    return true;
  }
  static std::string show(const Settings& settings) { return settings.*field; }
};

template <std::size_t count>
using Names = std::array<std::string_view, count>;
constexpr Names<10> switch_names{"0",   "1",   "false", "true", "no",
                                 "yes", "off", "on",    "none", "full"};
constexpr Names<3> on_finding_names{"protect", "report", "abort"};
constexpr Names<3> memory_check_names{"graphs", "full", "off"};
constexpr Names<3> managed_fault_names{"explain", "heal", "ignore"};
constexpr Names<2> format_names{"text", "json"};
constexpr Names<3> print_level_names{"note", "warning", "error"};

template <auto field>
using Switch = Choice<field, switch_names, 2>;

template <class Kind>
constexpr SettingSpec declare(std::string_view variable, std::string_view flag,
                              std::string_view value_name, std::string_view values,
                              std::string_view help) {
  return {variable, flag, value_name, values, help, Kind::parse, Kind::show};
}

constexpr std::array specs{
    declare<Integer<&Settings::sync_mode, 4>>(
        "CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE", "--sync-mode", "MODE", "0, 1, 2, 3 or 4",
        "When a stream is destroyed with work in flight: 0 do nothing, 1 warn; on a limited "
        "device only, 2 warn, 3 synchronize, 4 warn and synchronize"),
    declare<Seconds<&Settings::sync_timeout, 1'000'000>>(
        "CUGUARD_SYNC_TIMEOUT", "--sync-timeout", "SECONDS", "seconds, from 0 to 1000000",
        "How long a destroy may wait for its stream"),
    declare<Choice<&Settings::on_finding, on_finding_names>>(
        "CUGUARD_ON_FINDING", "--on-finding", "ACTION", "protect, report or abort",
        "Protect the program, only report and let the driver do what it would, or abort at the "
        "first error"),
    declare<Choice<&Settings::memory_check, memory_check_names>>(
        "CUGUARD_MEMORY_CHECK", "--memory-check", "LEVEL", "graphs, full or off",
        "Follow the memory that graphs name, also that of all queued work, or none"),
    declare<Switch<&Settings::emulate_limited_managed>>(
        "CUGUARD_EMULATE_LIMITED_MANAGED", "--emulate-limited-managed", "", "0 or 1",
        "Make every device behave as one without concurrent managed access"),
    declare<Choice<&Settings::managed_fault, managed_fault_names>>(
        "CUGUARD_MANAGED_FAULT", "--managed-fault", "ACTION", "explain, heal or ignore",
        "When the host touches managed memory that the GPU holds: explain the crash, wait and "
        "resume, or stay out of it"),
    declare<Switch<&Settings::leak_check>>("CUGUARD_LEAK_CHECK", "--leak-check", "", "0 or 1",
                                           "List the handles that are still alive at exit"),
    declare<Path<&Settings::log_file, true>>(
        "CUGUARD_LOG_FILE", "--log-file", "PATH",
        "a path, in which %p is the process id, %q{VAR} a variable and %% a percent sign",
        "Append reports to this file, not to standard error"),
    declare<Choice<&Settings::format, format_names>>(
        "CUGUARD_FORMAT", "--format", "FORMAT", "text or json",
        "Write reports as text, or as one JSON object a line"),
    declare<Choice<&Settings::print_level, print_level_names>>(
        "CUGUARD_PRINT_LEVEL", "--print-level", "LEVEL", "error, warning or note",
        "The least severity that is printed; note adds the counts of intercepted calls"),
    declare<Integer<&Settings::num_callers, max_num_callers>>(
        "CUGUARD_NUM_CALLERS", "--num-callers", "N", "0 to 128",
        "Frames kept for each step of a handle's history"),
    declare<Path<&Settings::suppressions, false>>(
        "CUGUARD_SUPPRESSIONS", "--suppressions", "FILE", "a path",
        "A file of check:pattern lines, naming findings to leave out"),
    declare<Integer<&Settings::error_exitcode, 255>>(
        "CUGUARD_ERROR_EXITCODE", "--error-exitcode", "STATUS", "0 to 255",
        "The status of a program that would have exited with 0 after an error or warning"),
};

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

// For a variable that is no setting: a complaint, if it was meant to be one.
std::optional<std::string> name_stray_variable(std::string_view variable) {
  const std::string name = fold_name(trim(variable));
  const bool ours = name.starts_with("cuguard-");
  if ((!ours && !name.starts_with("cuda-python-")) || variable == run_state::variable) return {};
  const SettingSpec* nearest = nullptr;
  std::size_t least = 4;
  for (const SettingSpec& spec : specs) {
    const std::size_t distance =
        std::min(edit_distance(name, fold_name(spec.variable)),
                 edit_distance(name, "cuguard" + std::string(spec.flag.substr(1))));
    if (distance >= least) continue;
    least = distance;
    nearest = &spec;
  }
  const std::string problem = quoted_input(variable) + " is not a setting and is ignored";
  if (nearest != nullptr) return fmt::format("{}; did you mean {}?", problem, nearest->variable);
  return ours ? std::optional(problem) : std::nullopt;
}

}  // namespace

std::span<const SettingSpec> setting_specs() { return specs; }

std::optional<std::string> apply_setting(const SettingSpec& spec, std::string_view text,
                                         Settings& settings) {
  text = unquote(text);
  if (text.empty() || spec.parse(text, settings)) return std::nullopt;
  return fmt::format("bad value {}: expected {}", quoted_input(text), spec.values);
}

ParsedSettings parse_settings(std::span<const std::string> environment) {
  ParsedSettings parsed;
  for (const SettingSpec& spec : specs) {
    const auto text = find_variable(environment, spec.variable);
    if (const auto problem = apply_setting(spec, text.value_or(""), parsed.settings)) {
      const std::string fallback = spec.show({});
      parsed.problems.push_back(fmt::format("{}: {}; {}", spec.variable, *problem,
                                            fallback.empty() ? "ignored" : "using " + fallback));
    }
  }
  for (const std::string_view entry : environment) {
    const std::string_view variable = entry.substr(0, entry.find('='));
    if (std::ranges::count(specs, variable, &SettingSpec::variable) != 0) continue;
    if (auto problem = name_stray_variable(variable)) parsed.problems.push_back(*problem);
  }
  return parsed;
}

}  // namespace cuguard
