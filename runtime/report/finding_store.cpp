#include "runtime/report/finding_store.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "policy/text.hpp"
#include "runtime/base/os/files.hpp"
#include "runtime/base/os/process.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/report/describe.hpp"
#include "runtime/report/log.hpp"
#include "runtime/stacks/stack_depot.hpp"

namespace cuguard {
namespace {

constexpr std::size_t most_occurrences_remembered = 16384;

std::vector<Suppression> read_suppressions(const std::string& path) {
  if (path.empty()) return {};
  std::string contents;
  const std::error_code error =
      os::read_file(resolve_setting_path(path), max_suppression_file_size, contents);
  const ParsedSuppressions parsed =
      error ? ParsedSuppressions{.problems = {error.message()}} : parse_suppressions(contents);
  for (const std::string& problem : parsed.problems) {
    report_trouble(fmt::format("CUGUARD_SUPPRESSIONS: {}: {}", quoted_input(path), problem));
  }
  return parsed.suppressions;
}

bool is_printed(Severity severity) { return severity >= settings().print_level; }

std::string innermost_frame(const FindingRecord& record) {
  if (record.stacks.empty() || record.stacks[0].frames.empty()) return "";
  const auto& frames = record.stacks[0].frames;
  const auto python = std::ranges::find(frames, true, &FrameRecord::python);
  return describe(python != frames.end() ? *python : frames[0]);
}

}  // namespace

void FindingStore::load_suppressions() {
  const std::lock_guard lock(mutex_);
  suppressions();
}

const std::vector<Suppression>& FindingStore::suppressions() {
  if (!suppressions_) suppressions_ = read_suppressions(settings().suppressions);
  return *suppressions_;
}

void FindingStore::enter(const Finding& finding, Severity severity,
                         absl::FunctionRef<void()> counted) {
  std::vector<StackId> stacks;
  stacks.reserve(finding.stacks.size());
  for (const LabelledSite& labelled : finding.stacks) stacks.push_back(labelled.site.stack);
  Occurrence occurrence{finding.check, severity, std::move(stacks)};

  const std::lock_guard lock(mutex_);
  const auto known = seen_.find(occurrence);
  const bool is_new = known == seen_.end();
  const auto [place, is_repeat] =
      is_new ? find_or_add_place(finding, severity) : Lookup{known->second};
  if (place == nullptr) {
    ++totals_.suppressed;
  } else {
    ++totals_.count_of(severity);
    if (is_repeat && is_printed(severity)) ++place->count;
    // A changed exit status needs its explanation, whatever the print level.
    summary_is_due_ |= is_printed(severity) || settings().error_exitcode.value_or(0) != 0;
    counted();
  }
  if (is_new) {
    if (seen_.size() == most_occurrences_remembered) seen_.clear();
    seen_.emplace(std::move(occurrence), place);
  }
}

FindingStore::Lookup FindingStore::find_or_add_place(const Finding& finding, Severity severity) {
  const FindingRecord record = describe(finding, severity, symbolizer_);
  if (is_suppressed(record, suppressions())) return {nullptr};
  const std::string id = fingerprint(record);
  if (const auto found = places_.find(id); found != places_.end()) return {&found->second};
  if (is_printed(severity)) write_to_log(record);
  Place& place =
      places_.emplace(id, Place{id, record.check, innermost_frame(record)}).first->second;
  return {&place, false};
}

std::optional<std::string> FindingStore::find_function(const CallSite& site,
                                                       std::size_t most_frames,
                                                       FunctionMatcher matches) {
  const StoredStack* stack = process_state<StackDepot>().find(site.stack);
  if (stack == nullptr) return std::nullopt;
  const std::lock_guard lock(mutex_);
  for (const StoredFrame* stored :
       std::span(stack->frames).first(std::min(most_frames, stack->frames.size()))) {
    if (stored->module == nullptr) continue;
    for (FrameRecord& frame : symbolizer_.frames_at(*stored->module, stored->position)) {
      if (matches(frame.function)) return std::move(frame.function);
    }
  }
  return std::nullopt;
}

void FindingStore::print_summary(const CallsByName& calls, bool stopped) {
  const std::lock_guard lock(mutex_);
  SummaryRecord summary = totals_;
  summary.pid = os::process_id();
  summary.stopped = stopped;
  for (const auto& [name, count] : calls) summary.calls.push_back({std::string(name), count});
  if (!summary_is_due_ && summary.calls.empty()) return;
  for (const auto& [id, place] : places_) {
    if (place.count != 0) summary.repeats.push_back(place);
  }
  std::ranges::sort(summary.repeats, std::greater(), &Place::count);
  write_to_log(summary);
  for (auto& [id, place] : places_) place.count = 0;
  totals_ = {};
  summary_is_due_ = false;
}

}  // namespace cuguard
