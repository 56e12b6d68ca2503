// What threads are in the middle of, for other threads to see without a lock.
//
// Beginning an activity is sequentially consistent. So a thread that begins one and then reads a
// flag, and a thread that sets the flag and then reads the list, cannot both miss the other.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

#include <absl/functional/function_ref.h>

#include "policy/teardown.hpp"
#include "runtime/stacks/call_site.hpp"

namespace cuguard {

// Written only by the thread that holds it, and never freed. A reader may see the other fields lag
// behind `subject` for an instant.
struct alignas(128) Activity {
  std::atomic<const void*> subject{nullptr};    // null while the record is free
  std::atomic<const CallSite*> place{nullptr};  // that names a callback
  std::atomic<StackId> stack{0};                // of a wait
  std::atomic<std::uintptr_t> stream{0};        // that it holds up or waits for; 0 if unknown
  std::atomic<std::uint64_t> serial{0};
  std::atomic<std::uint32_t> tid{0};
  // Above zero while the thread holds the GIL or must get it. Shutdown may add to it as well.
  mutable std::atomic<int> gil_claims{0};
  // Python's name for the thread, if Python did not know the thread when the activity began.
  std::atomic<unsigned long> foreign_thread{0};
  Activity* next = nullptr;

  void end() {
    // With a stale tid, this thread would take the record's next holder for itself, and not wait.
    tid.store(0, std::memory_order_relaxed);
    subject.store(nullptr, std::memory_order_release);
  }
};

// Grows to the greatest number of activities that have gone on at once.
class ActivityList {
 public:
  using Visitor = absl::FunctionRef<bool(const Activity&, const void* subject)>;

  ActivityList();

  struct Details {
    const CallSite* place;
    StackId stack;
    std::uintptr_t stream;
    bool claims_gil;
  };
  // Null when memory has run out.
  Activity* begin(const void* subject, const Details& details);

  // The first activity under way for which `matches` returns true, or null.
  const Activity* find(Visitor matches) const;
  const Activity* find_on_other_thread(Visitor matches) const;

 private:
  Activity* take_any(const void* subject);

  // Each thread tries the one for its id first, so that threads do not share cache lines.
  std::array<Activity, 61> homes_;
  std::atomic<Activity*> head_{homes_.data()};
};

// These are process states. The subject of the first two is the module that the code is in.
struct Callbacks : ActivityList {};
struct ThreadLocalDestructors : ActivityList {};
struct DriverWaits : ActivityList {};  // the subject is the call's name

// Whether a callback on another thread needs the GIL in order to finish. Async-signal-safe.
bool python_callback_is_running();

// Polls until `done` or for `limit`, and says whether it was done.
bool wait_until(absl::FunctionRef<bool()> done, Seconds limit);

}  // namespace cuguard
