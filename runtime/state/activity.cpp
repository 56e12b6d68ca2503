#include "runtime/state/activity.hpp"

#include <new>

#include "runtime/base/os/pause.hpp"
#include "runtime/base/process_state.hpp"

namespace cuguard {
namespace {

bool take(Activity& activity, const void* subject) {
  const void* free = nullptr;
  return activity.subject.compare_exchange_strong(free, subject);
}

}  // namespace

ActivityList::ActivityList() {
  for (std::size_t index = 1; index < homes_.size(); ++index)
    homes_[index - 1].next = &homes_[index];
}

[[gnu::noinline]] Activity* ActivityList::take_any(const void* subject) {
  for (Activity* activity = head_; activity != nullptr; activity = activity->next) {
    if (activity->subject == nullptr && take(*activity, subject)) return activity;
  }
  auto* fresh = new (std::nothrow) Activity{.subject = subject, .next = head_};
  while (fresh != nullptr && !head_.compare_exchange_weak(fresh->next, fresh)) {
  }
  return fresh;
}

Activity* ActivityList::begin(const void* subject, const Details& details) {
  const std::uint32_t tid = os::thread_id();
  Activity* activity = &homes_[tid % homes_.size()];
  if (!take(*activity, subject)) activity = take_any(subject);
  if (activity == nullptr) return nullptr;
  constexpr auto relaxed = std::memory_order_relaxed;
  activity->place.store(details.place, std::memory_order_release);
  activity->stack.store(details.stack, relaxed);
  activity->stream.store(details.stream, relaxed);
  activity->serial.store(activity->serial.load(relaxed) + 1, relaxed);
  activity->tid.store(tid, relaxed);
  activity->gil_claims.store(details.claims_gil ? 1 : 0, relaxed);
  activity->foreign_thread.store(0, relaxed);
  return activity;
}

const Activity* ActivityList::find(Visitor matches) const {
  for (const Activity* activity = head_; activity != nullptr; activity = activity->next) {
    const void* subject = activity->subject;
    if (subject != nullptr && matches(*activity, subject)) return activity;
  }
  return nullptr;
}

const Activity* ActivityList::find_on_other_thread(Visitor matches) const {
  return find([&](const Activity& activity, const void* subject) {
    return activity.tid != os::thread_id() && matches(activity, subject);
  });
}

bool python_callback_is_running() {
  const auto* callbacks = existing_process_state<Callbacks>();
  const auto needs_gil = [](const Activity& callback, const void*) {
    return callback.gil_claims > 0;
  };
  return callbacks != nullptr && callbacks->find_on_other_thread(needs_gil) != nullptr;
}

bool wait_until(absl::FunctionRef<bool()> done, Seconds limit) {
  const auto start = std::chrono::steady_clock::now();
  while (!done()) {
    if (std::chrono::steady_clock::now() - start >= limit) return false;
    os::pause_for(std::chrono::microseconds(500));
  }
  return true;
}

}  // namespace cuguard
