#include "runtime/checks/device_fault/wording.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <map>

namespace cuguard::device_fault {
namespace {

constexpr std::size_t most_suspects_named = 32;

struct Folded {
  std::string name;
  std::string stream;
  CallSite site;
  std::size_t times = 0;
};

// The latest few, in the order of their first launches. With `by_site`, a kernel that is launched
// from two places is two suspects.
std::vector<Folded> fold(const std::vector<Entry>& work, bool by_site) {
  std::map<std::tuple<Action, std::uintptr_t, StreamKey>, Folded> named;
  std::vector<Folded> folded;
  for (const Entry& entry : work) {
    Folded& one = named[{entry.action, entry.subject, entry.stream}];
    if (one.name.empty()) one = {name_of_launch(entry), name_of_stream(entry)};
    auto same = std::ranges::find_if(folded, [&](const Folded& each) {
      return each.name == one.name && each.stream == one.stream &&
             (!by_site || each.site.stack == entry.site.stack);
    });
    if (same == folded.end()) same = folded.insert(same, {one.name, one.stream, entry.site});
    ++same->times;
  }
  if (folded.size() > most_suspects_named)
    folded.erase(folded.begin(), folded.end() - most_suspects_named);
  return folded;
}

std::string with_times(const std::string& text, std::size_t times) {
  return times == 1 ? text : fmt::format("{} ({} times)", text, times);
}

// "fill (20 times), scatter on stream #1; reduce on the legacy stream"
std::string list_by_stream(const std::vector<Entry>& work) {
  std::map<std::string, std::vector<std::string>> by_stream;
  std::size_t left_out = work.size();
  for (const Folded& each : fold(work, false)) {
    by_stream[each.stream].push_back(with_times(each.name, each.times));
    left_out -= each.times;
  }
  std::string text;
  for (const auto& [stream, names] : by_stream) {
    text += fmt::format("{}{} on {}", text.empty() ? "" : "; ", fmt::join(names, ", "), stream);
  }
  return left_out == 0 ? text : fmt::format("{}; and {} of other kernels", text, left_out);
}

std::string describe_launches(const Suspects& launches) {
  const std::size_t count = launches.work.size();
  if (count == 0) return "no launch was seen since the device was last known to be healthy";
  return fmt::format(
      "{} from {}{} since the device was last known to be healthy: {}",
      count == 1 ? "the suspect," : "the suspects,", launches.may_be_more ? "the last " : "",
      count == 1 ? "1 launch" : fmt::format("{} launches", count), list_by_stream(launches.work));
}

}  // namespace

Finding describe_fault(const Symptom& symptom, const std::vector<RiskyWork>& risks,
                       const Suspects& launches) {
  Finding finding{Check::device_fault,
                  fmt::format("{} met {}", symptom.call, symptom.error_name),
                  "the error is passed on, and every later call will repeat it",
                  {{"noticed", symptom.site}}};
  // Freed memory faults with one of these two. After any other error it is one more suspect.
  const bool is_explained = !risks.empty() && (symptom.error == CUDA_ERROR_ILLEGAL_ADDRESS ||
                                               symptom.error == CUDA_ERROR_LAUNCH_FAILED);
  const bool is_certain =
      is_explained && risks.size() == 1 && fold(launches.work, false).size() <= 1;
  for (const RiskyWork& risk : risks) {
    finding.message += fmt::format("; {}: {}",
                                   is_certain     ? "the cause"
                                   : is_explained ? "the likely cause"
                                                  : "a suspect",
                                   risk.description);
    finding.stacks.insert(finding.stacks.end(), risk.stacks.begin(), risk.stacks.end());
  }
  if (is_explained) finding.fix = "keep that memory until the work that names it is done";
  if (is_certain) return finding;

  finding.message += "; " + describe_launches(launches);
  for (const Folded& each : fold(launches.work, true)) {
    finding.stacks.push_back(
        {with_times(fmt::format("suspect {} on {}", each.name, each.stream), each.times),
         each.site});
  }
  if (is_explained) return finding;
  if (slow_path::is_on(slow_path::launches_block)) {
    finding.fix = "check that launch's arguments; compute-sanitizer finds the line in the kernel";
  } else if (!slow_path::is_on(slow_path::checking_memory_fully)) {
    finding.fix =
        "--memory-check full shows each suspect's line; CUDA_LAUNCH_BLOCKING=1 narrows them to one";
  }
  return finding;
}

}  // namespace cuguard::device_fault
