#include "runtime/dispatch/failures.hpp"

#include "runtime/base/locked.hpp"
#include "runtime/driver/own_calls.hpp"
#include "runtime/state/announcements.hpp"

namespace cuguard {
namespace {

// WSL's loader passes a call on to a second hook. If it jumps there, the first hook is the caller.
bool was_passed_on(const void* caller) {
  const std::optional<os::Module> module = os::module_of(caller);
  return module && (os::is_driver(*module) || module->contains(&call_failed));
}

}  // namespace

void announce_fast_path_failure(Call& call, CUresult result, const void* caller) try {
  if (thread_holds_lock() || driver::in_own_call || Call::in_driver() != nullptr) return;
  if (slow_path::is_on(slow_path::tracking_stopped) || was_passed_on(caller)) return;
  call_failed.announce(call, result);
} catch (const std::bad_alloc&) {
  stop_tracking("memory ran out");
}

}  // namespace cuguard
