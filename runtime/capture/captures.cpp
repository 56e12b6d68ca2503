#include "runtime/capture/captures.hpp"

#include <algorithm>

#include "runtime/attention.hpp"
#include "runtime/calls/contexts.hpp"

namespace cuguard {
namespace {

std::uint32_t count_for(const Progress& progress, std::size_t index) {
  return index < progress.size() ? progress[index] : 0;
}

}  // namespace

std::string Member::name() const { return stream_name(stream, number); }

std::string Capture::name() const { return "the capture on " + members[0].name(); }

void Capture::add_operation(Member& fork) {
  const auto index = static_cast<std::size_t>(&fork - members.data());
  if (fork.progress.size() <= index) fork.progress.resize(index + 1);
  ++fork.progress[index];
}

std::vector<const Member*> Capture::unjoined_forks() const {
  std::vector<const Member*> forks;
  for (std::size_t index = 1; index < members.size(); ++index) {
    if (count_for(members[0].progress, index) < count_for(members[index].progress, index)) {
      forks.push_back(&members[index]);
    }
  }
  return forks;
}

std::vector<Captures::Place>::iterator Captures::place_of(StreamKey key) {
  return std::ranges::lower_bound(members_, key, {}, &Place::key);
}

std::pair<Capture*, Member*> Captures::member(StreamKey key) {
  const auto place = place_of(key);
  if (place == members_.end() || place->key != key) return {};
  return {place->capture, &place->capture->members[place->index]};
}

void Captures::admit_newest_member(Capture& capture) {
  const StreamKey key = capture.members.back().key;
  members_.insert(place_of(key), {key, &capture, capture.members.size() - 1});
  era.store(era + 1, std::memory_order_relaxed);
}

void Captures::leave(StreamKey key) {
  if (member(key).first != nullptr) members_.erase(place_of(key));
}

CapturePtr Captures::share(const Capture* capture) const {
  const auto found = std::ranges::find(all_, capture, &CapturePtr::get);
  return found != all_.end() ? *found : nullptr;
}

void Captures::begin(CapturePtr capture) {
  const StreamKey key = capture->members[0].key;
  // The driver would not have begun had it still been running an earlier capture there.
  if (const CapturePtr stale = share(member(key).first)) end(*stale);
  all_.push_back(std::move(capture));
  admit_newest_member(*all_.back());
  attention::set(attention::capturing, true);
}

void Captures::end(const Capture& capture) {
  std::erase_if(members_, [&](const Place& place) { return place.capture == &capture; });
  std::erase_if(events_, [&](const auto& entry) { return entry.second.capture == &capture; });
  std::erase_if(all_, [&](const CapturePtr& each) { return each.get() == &capture; });
  if (!all_.empty()) return;
  attention::set(attention::capturing, false);
  attention::set(attention::capture_failed_unseen_by_driver, false);
}

void Captures::record_event(CUevent event, StreamKey key) {
  if (const auto [capture, recorder] = member(key); capture != nullptr) {
    events_[event] = {capture, recorder->progress};
  } else {
    events_.erase(event);
  }
}

void Captures::fork(CUevent event, Member stream) {
  const auto found = events_.find(event);
  if (found == events_.end() || member(stream.key).first != nullptr) return;
  found->second.capture->members.push_back(std::move(stream));
  admit_newest_member(*found->second.capture);
}

void Captures::wait_for_event(CUevent event, StreamKey key) {
  const auto found = events_.find(event);
  Member* waiter = member(key).second;
  if (found == events_.end() || waiter == nullptr) return;
  const Progress& recorded = found->second.progress;
  Progress& progress = waiter->progress;
  progress.resize(std::max(progress.size(), recorded.size()));
  for (std::size_t index = 0; index < recorded.size(); ++index) {
    progress[index] = std::max(progress[index], recorded[index]);
  }
}

bool is_nested_in(const Record* graph, const Record* ancestor) {
  while (graph != nullptr && (graph = graph->parent_graph()) != nullptr) {
    if (graph == ancestor) return true;
  }
  return false;
}

}  // namespace cuguard
