// What the state tells the checks of. A check subscribes when it attends to its entry points.
#pragma once

#include <array>
#include <span>

#include "runtime/driver/call.hpp"
#include "runtime/report/report.hpp"

namespace cuguard {

template <class... Arguments>
class Announcement {
 public:
  using Listener = void (*)(Arguments...);

  void subscribe(Listener listener) { listeners_.at(count_++) = listener; }
  void announce(Arguments... arguments) const {
    for (const Listener listener : std::span(listeners_).first(count_)) listener(arguments...);
  }

 private:
  std::array<Listener, 16> listeners_{};
  std::size_t count_ = 0;
};

struct ContextEnd {
  CUcontext context;
  bool is_green;
  bool is_certain;  // before the call, that it ends the context if it succeeds
};

// Before a call that may end a context, and after one that did or may have.
inline constinit Announcement<Call&, const ContextEnd&> context_ending;
inline constinit Announcement<Call&, const ContextEnd&> context_ended;

// The driver failed a hooked call of the host's, with anything but CUDA_ERROR_NOT_READY. Every step
// has finished by then, so a listener must not proceed. Calls that cuguard refused are left out.
inline constinit Announcement<Call&, CUresult> call_failed;

// From the driver's log, on the thread and inside the call that fails, which may have no hook. A
// listener must not call CUDA. cuguard's own calls are left out.
struct LoggedFailure {
  std::string_view call;  // "cuMemAlloc"
  CUresult error;
  std::string_view error_name;
};
inline constinit Announcement<const LoggedFailure&> driver_logged_failure;

// The driver has called a user object's destructor, which is about to run. The object's address may
// be another's by now, so this also gives the data that the driver got in cuUserObjectCreate.
inline constinit Announcement<CUuserObject, const void*> user_object_ending;

// Work was let through although it names something that has gone, so it may fault.
struct RiskyWork {
  CUcontext context;
  // "executable graph #3 was launched after 4 MiB that it names was freed"
  std::string description;
  std::vector<LabelledSite> stacks;
};
inline constinit Announcement<const RiskyWork&> risky_work_queued;

// At the first CUDA call, and after the host's exit handlers.
inline constinit Announcement<> process_starting;
inline constinit Announcement<> process_ending;
// On Linux, on a thread that has called abort or failed an assert.
inline constinit Announcement<> process_aborting;

inline constinit Announcement<> tracking_stopping;

// The state can no longer be trusted: later calls pass through unchecked. The log says so, and the
// run fails under CUGUARD_ERROR_EXITCODE. `reason` is plain ASCII without quotes or backslashes.
inline void stop_tracking(const char* reason) {
  slow_path::set(slow_path::tracking_stopped, true);
  report_stop(reason);
  tracking_stopping.announce();
}

}  // namespace cuguard
