#include "runtime/state/bounded_wait.hpp"

#include <fmt/core.h>

#include "runtime/base/os/pause.hpp"
#include "runtime/base/os/threads.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/state/activity.hpp"

namespace cuguard {

using namespace std::chrono_literals;

std::optional<std::string> BoundedWait::obstacle() {
  const Clock::time_point now = Clock::now();
  if (now - began_ >= settings().sync_timeout) {
    return fmt::format("the work was still running after {} s", settings().sync_timeout.count());
  }
  if (now - began_ > 100ms && os::holds_loader_lock()) {
    return "this thread holds the loader's lock, which the work may need";
  }
  if (!holds_gil_ || !python_callback_is_running()) {
    gil_last_unwanted_ = now;
  } else if (now - gil_last_unwanted_ > 100ms) {
    return "a Python callback needs the GIL, which this thread holds";
  }
  return std::nullopt;
}

// Sleeping an eighth of the time so far keeps short waits sharp and long ones cheap.
void BoundedWait::pause() const {
  const Clock::duration waited = Clock::now() - began_;
  if (waited > 200us) os::pause_for(std::min<std::chrono::microseconds>(waited / 8us * 1us, 1ms));
}

}  // namespace cuguard
