#include "runtime/state/driver_log.hpp"

#include "runtime/base/locked.hpp"
#include "runtime/driver/own_calls.hpp"
#include "runtime/state/announcements.hpp"

namespace cuguard {
namespace {

void announce_log_line(void*, CUlogLevel, char* message, std::size_t length) try {
  if (driver::in_own_call || thread_holds_lock()) return;
  const os::KeepLastError keep;
  const std::string_view text(message, length);
  driver_logged.announce(text.substr(0, text.find_first_of(std::string_view("\n\0", 2))));
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the line only adds to a report
}

}  // namespace

void listen_to_driver_log() {
  static constinit std::atomic<bool> listening{false};
  if (listening.load(std::memory_order_relaxed) || listening.exchange(true)) return;
  CUlogsCallbackHandle handle = nullptr;
  DRIVER(cuLogsRegisterCallback)(&announce_log_line, nullptr, &handle);
}

}  // namespace cuguard
