// Reports a callback that does not return while another thread waits for the driver. The thread
// that looks for them exists only while a process with callbacks is making such waits. It never
// interrupts another thread, whose poll or nanosleep would fail with EINTR, so the stacks in its
// reports are those that the threads left behind.
#include <absl/cleanup/cleanup.h>
#include <map>
#include <new>
#include <utility>

#include "runtime/base/os/pause.hpp"
#include "runtime/base/process_state.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/checks/callbacks/findings.hpp"
#include "runtime/checks/callbacks/unloading.hpp"
#include "runtime/python/lifecycle.hpp"

namespace cuguard::callbacks {
namespace {

constexpr Seconds tick(0.25);
constexpr int idle_ticks_before_leaving = 20;

struct Watchdog {
  std::atomic<bool> running{false};
};

// Time is counted in ticks, so that a process stopped in a debugger does not seem stalled.
class Observer {
 public:
  void look(const Callbacks& callbacks, const DriverWaits& waits) {
    Overlaps seen;
    callbacks.find([&](const Activity& callback, const void*) {
      const Run run{&callback, callback.serial};
      waits.find([&](const Activity& wait, const void* call_name) {
        const Pair pair{run, {&wait, wait.serial}};
        const auto earlier = overlaps_.find(pair);
        const Seconds overlap = earlier != overlaps_.end() ? earlier->second + tick : Seconds(0);
        seen[pair] = overlap;
        const bool same_stream = wait.stream != 0 && wait.stream == callback.stream;
        const Stall stall =
            judge_stall({overlap, callback.gil_claims > 0, wait.gil_claims > 0, same_stream},
                        settings().sync_timeout);
        if (stall != Stall::none && std::exchange(reported_[&callback], run.second) != run.second) {
          report_stall_in_driver(callback, wait, static_cast<const char*>(call_name), stall,
                                 overlap);
        }
        return false;
      });
      return false;
    });
    overlaps_ = std::move(seen);
  }

 private:
  using Run = std::pair<const Activity*, std::uint64_t>;
  using Pair = std::pair<Run, Run>;
  using Overlaps = std::map<Pair, Seconds>;

  Overlaps overlaps_;
  std::map<const Activity*, std::uint64_t> reported_;
};

void watch(Watchdog& watchdog, const DriverWaits& waits) try {
  const auto somebody_waits = [&] {
    return waits.find([](const Activity&, const void*) { return true; }) != nullptr;
  };
  Observer observer;
  do {
    for (int idle = 0; idle < idle_ticks_before_leaving; idle = somebody_waits() ? 0 : idle + 1) {
      os::pause_for(std::chrono::round<std::chrono::microseconds>(tick));
      if (const auto* callbacks = existing_process_state<Callbacks>()) {
        observer.look(*callbacks, waits);
      }
    }
    watchdog.running = false;
    // A wait that began just now saw the flag still set, and started no thread.
  } while (somebody_waits() && !watchdog.running.exchange(true));
} catch (const std::bad_alloc&) {
  watchdog.running = false;
}

// A destructor can hold up a wait for queued work only by holding up a host function.
bool may_stall(const Call& call) {
  return call.entry.effect > Effect::sync_context || pending_host_functions != 0;
}

// Null if the wait cannot be watched.
Activity* begin_wait(Call& call) {
  Activity* activity = nullptr;
  try {
    auto& waits = process_state<DriverWaits>();
    auto& watchdog = process_state<Watchdog>();
    const StreamKey stream = call.entry.effect == Effect::sync_stream ? key_of(call.stream()) : 0;
    const bool holds_gil = python::holds_gil();
    // The stack is most of what a wait costs.
    const StackId stack = holds_gil || may_stall(call) ? call.site().stack : 0;
    activity = waits.begin(call.entry.name, {nullptr, stack, stream, holds_gil});
    if (!watchdog.running && !watchdog.running.exchange(true)) {
      os::start_thread("cuguard-watch", [&watchdog, &waits] { watch(watchdog, waits); });
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): stalls go unreported
  }
  return activity;
}

}  // namespace

CUresult wait_under_watchdog(Call& call) {
  Unloading* unloading = Unloading::current();
  if (unloading != nullptr) unloading->allow_callbacks();
  const absl::Cleanup finish = [unloading, activity = begin_wait(call)] {
    if (activity != nullptr) activity->end();
    if (unloading != nullptr) unloading->hold_callbacks();
  };
  return call.proceed();
}

}  // namespace cuguard::callbacks
