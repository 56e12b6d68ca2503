#include "runtime/state/driver_log.hpp"

#include <charconv>

#include "runtime/base/locked.hpp"
#include "runtime/driver/own_calls.hpp"
#include "runtime/state/announcements.hpp"

namespace cuguard {
namespace {

// Of a fixed size, since cuguard's thread-locals have no destructors.
template <std::size_t room>
class ShortText {
 public:
  void set(std::string_view text) { length_ = text.copy(letters_.data(), room); }
  std::string_view get() const { return {letters_.data(), length_}; }

 private:
  std::array<char, room> letters_{};
  std::size_t length_ = 0;
};

// The driver logs its reason first, if it has one, and then the call that it is failing.
constinit thread_local ShortText<200> logged_reason;
constinit thread_local ShortText<48> call_of_reason;

// "Returning 900 (CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) from cuMemAlloc_v2"
std::optional<LoggedFailure> parse_failure(std::string_view line) {
  constexpr std::string_view opening = "Returning ";
  constexpr std::string_view from = ") from ";
  const std::size_t start = line.find(opening);
  const std::size_t bracket = line.find('(', start);
  const std::size_t end = line.find(from, bracket);
  if (end == line.npos) return std::nullopt;
  int error = 0;
  std::from_chars(&line[start + opening.size()], &line[bracket], error);
  const std::string_view symbol = line.substr(end + from.size());
  return LoggedFailure{symbol.substr(0, symbol.find_first_of("_ ")), static_cast<CUresult>(error),
                       line.substr(bracket + 1, end - bracket - 1)};
}

void read_log_line(void*, CUlogLevel, char* message, std::size_t length) try {
  if (driver::in_own_call || thread_holds_lock()) return;
  if (slow_path::is_on(slow_path::tracking_stopped)) return;
  std::string_view line(message, length);
  line = line.substr(0, line.find_first_of(std::string_view("\n\0", 2)));
  const std::optional<LoggedFailure> failure = parse_failure(line);
  if (!failure) {
    logged_reason.set(line);
    return call_of_reason.set("");
  }
  // A reason that already has its call is an earlier failure's.
  if (!call_of_reason.get().empty()) logged_reason.set("");
  call_of_reason.set(failure->call);
  const os::KeepLastError keep;
  driver_logged_failure.announce(*failure);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the line only adds to a report
}

void listen_to_driver_log(Call&) {
  static constinit std::atomic<bool> listening{false};
  if (listening.load(std::memory_order_relaxed) || listening.exchange(true)) return;
  CUlogsCallbackHandle handle = nullptr;
  DRIVER(cuLogsRegisterCallback)(&read_log_line, nullptr, &handle);
}

}  // namespace

std::string take_logged_reason(const Call& call) {
  std::string reason(call_of_reason.get() == call.entry.name ? logged_reason.get() : "");
  logged_reason.set("");
  return reason;
}

void track_driver_log(const Steps& steps) {
  steps.after<listen_to_driver_log, cuDevicePrimaryCtxRetain, cuGreenCtxCreate>();
  steps.after<listen_to_driver_log>(with_effect<Effect::create_context>);
}

}  // namespace cuguard
