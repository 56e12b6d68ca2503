#include "runtime/checks/process/process.hpp"

#include "runtime/base/locked.hpp"
#include "runtime/checks/process/parts.hpp"
#include "runtime/state/announcements.hpp"

namespace cuguard::process {

bool FailedCall::is_recent() const {
  constexpr std::uint64_t ten_seconds = 10'000'000'000;
  return name != nullptr && os::coarse_nanoseconds() - site.nanoseconds < ten_seconds;
}

std::optional<std::string> runtime_function(const CallSite& site) {
  constexpr std::size_t most_frames_in_runtime = 10;
  const auto name = find_function(site, most_frames_in_runtime, [](std::string_view function) {
    // A template's name begins with its return type, which may be cudaError.
    const std::string_view first_word = function.substr(0, function.find_first_of(" :<("));
    return first_word.starts_with("cuda") && first_word.size() > 4 && first_word[4] >= 'A' &&
           first_word[4] <= 'Z' && first_word == function.substr(0, function.find('('));
  });
  return name ? std::optional(name->substr(0, name->find_first_of("_("))) : std::nullopt;
}

std::optional<std::string> destructor_in(const CallSite& site) {
  const auto name = find_function(site, SIZE_MAX, [](std::string_view function) {
    return function.find('~') != function.npos && !function.starts_with("cudart::");
  });
  return name ? std::optional(name->substr(0, name->find('(', name->find('~')))) : std::nullopt;
}

void before_abort() try {
  if (slow_path::is_on(slow_path::not_started) || slow_path::is_on(slow_path::tracking_stopped) ||
      thread_holds_lock() || os::in_signal_handler()) {
    return;
  }
  process_aborting.announce();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the abort must go on
}

void attend(const Steps& steps) {
  attend_to_forks(steps);
  attend_to_shutdown();
}

}  // namespace cuguard::process
