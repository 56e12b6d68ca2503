#include "runtime/state/captures.hpp"

#include <algorithm>

#include "runtime/state/contexts.hpp"

namespace cuguard {

std::string Member::name() const { return stream_name(stream, number); }

std::string Capture::name() const { return "the capture on " + stream_name(origin, origin_number); }

std::pair<Capture*, Member*> Captures::member(StreamKey key) {
  const auto found = members_.find(key);
  if (found == members_.end()) return {};
  const auto [capture, index] = found->second;
  return {capture, &capture->members[index]};
}

void Captures::count_change() {
  membership_changes.store(membership_changes + 1, std::memory_order_relaxed);
}

void Captures::admit_newest_member(Capture& capture) {
  members_[capture.members.back().key] = {&capture, capture.members.size() - 1};
  count_change();
}

CapturePtr Captures::share(const Capture* capture) const {
  const auto found = std::ranges::find(all_, capture, &CapturePtr::get);
  return found != all_.end() ? *found : nullptr;
}

void Captures::begin(CapturePtr capture) {
  // The driver would not have begun had it still been running an earlier capture there.
  if (const CapturePtr stale = share(member(capture->origin_key).first)) end(*stale);
  all_.push_back(std::move(capture));
  admit_newest_member(*all_.back());
  slow_path::set(slow_path::capturing, true);
}

void Captures::end(const Capture& capture) {
  // A stream's or an event's address may have gone on to another capture.
  const auto erase_own = [&](auto& map, auto key) {
    const auto found = map.find(key);
    if (found != map.end() && found->second.capture == &capture) map.erase(found);
  };
  for (const Member& each : capture.members) erase_own(members_, each.key);
  count_change();
  for (CUevent event : capture.events) erase_own(events_, event);
  std::erase_if(all_, [&](const CapturePtr& each) { return each.get() == &capture; });
  if (!all_.empty()) return;
  has_forks.store(false, std::memory_order_relaxed);
  slow_path::set(slow_path::capturing, false);
  slow_path::set(slow_path::capture_failed_unseen_by_driver, false);
}

void Captures::leave(StreamKey key) {
  const auto found = members_.find(key);
  if (found != members_.end() && found->second.index != 0) members_.erase(found);
  count_change();
}

void Captures::record_event(CUevent event, StreamKey key) {
  if (const auto [capture, recorder] = member(key); capture != nullptr) {
    capture->events.push_back(event);
    events_[event] = {capture, capture->order.record(capture->index_of(*recorder))};
  } else {
    events_.erase(event);
  }
}

void Captures::fork(CUevent event, const Member& stream) {
  if (!would_fork(event, stream.key)) return;
  Capture& capture = *events_.at(event).capture;
  capture.members.push_back(stream);
  has_forks.store(true, std::memory_order_relaxed);
  admit_newest_member(capture);
}

void Captures::wait_for_event(CUevent event, StreamKey key) {
  const auto found = events_.find(event);
  const auto [capture, waiter] = member(key);
  if (found == events_.end() || found->second.capture != capture) return;
  capture->order.wait(capture->index_of(*waiter), found->second.point);
}

bool is_nested_in(const Record* graph, const Record* ancestor) {
  while (graph != nullptr && (graph = graph->parent_graph()) != nullptr) {
    if (graph == ancestor) return true;
  }
  return false;
}

}  // namespace cuguard
