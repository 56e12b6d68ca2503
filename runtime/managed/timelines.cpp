#include "runtime/managed/timelines.hpp"

#include <algorithm>

namespace cuguard::managed {
namespace {

// A program that never synchronizes must not grow without end. The newer ones keep the GPU busy.
constexpr std::size_t most_destroyed_streams = 1024;

}  // namespace

Timeline* Timelines::find(StreamKey key, CUcontext context) {
  const auto found = by_stream_.find({key, context});
  return found != by_stream_.end() ? found->second : nullptr;
}

Timeline* Timelines::find(TimelineId id) {
  const auto found = all_.find(id);
  return found != all_.end() ? &found->second : nullptr;
}

Timeline& Timelines::add(StreamKey key, CUcontext context) {
  Timeline& timeline = all_[++last_id_];
  timeline.id = last_id_;
  by_stream_[{key, context}] = &timeline;
  return timeline;
}

void Timelines::remove(Timeline& timeline) {
  if (timeline.tail != nullptr) spare_events_.push_back(timeline.tail);
  pending_host_functions_ -= timeline.host_functions.size();
  unproven_.erase(&timeline);
  destroyed_.erase(timeline.id);
  all_.erase(TimelineId{timeline.id});
  changed_ = true;
}

void Timelines::stream_destroyed(StreamKey key, const Moment& moment) {
  Timeline* timeline = find(key, nullptr);
  if (timeline == nullptr) return;
  by_stream_.erase({key, nullptr});
  timeline->destroyed = moment;
  if (timeline->proven == timeline->issued) return remove(*timeline);
  destroyed_.insert(timeline->id);
  if (destroyed_.size() > most_destroyed_streams) remove(*find(*destroyed_.begin()));
}

void Timelines::context_ended(CUcontext context) {
  std::erase_if(by_stream_, [&](const auto& entry) { return entry.second->context == context; });
  context_waits_.erase(context);
  spare_events_.clear();
  for (auto next = all_.begin(); next != all_.end();) {
    Timeline& timeline = (next++)->second;
    if (timeline.context != context) continue;
    timeline.tail = nullptr;
    remove(timeline);
  }
}

void Timelines::merge(Clock& into, const Clock& from) {
  for (const auto& [id, count] : from) into[id] = std::max(into[id], count);
  for (auto entry = into.begin(); entry != into.end();) {
    const Timeline* timeline = find(entry->first);
    const bool matters = timeline != nullptr &&
                         (timeline->proven < entry->second || !timeline->host_functions.empty());
    entry = matters ? std::next(entry) : into.erase(entry);
  }
}

void Timelines::follow(Timeline& timeline, const Clock& clock) {
  if (clock.empty()) return;
  merge(timeline.after, clock);
  timeline.may_extend_batch = false;
}

void Timelines::make_context_follow(CUcontext context, const Clock& clock) {
  merge(context_waits_[context], clock);
}

void Timelines::take_place(Timeline& timeline) {
  if (const auto waits = context_waits_.find(timeline.context); waits != context_waits_.end()) {
    follow(timeline, waits->second);
  }
  if (timeline.is_legacy()) {
    if (!unproven_.empty()) follow(timeline, end_of(timeline));
  } else if (timeline.blocking) {
    Timeline* legacy = find(key_of(CU_STREAM_LEGACY), timeline.context);
    if (legacy == nullptr) return;
    follow(timeline, legacy->after);
    if (legacy->proven < legacy->issued) follow(timeline, {{legacy->id, legacy->issued}});
  }
}

Clock Timelines::end_of(Timeline& timeline) {
  Clock clock = timeline.after;
  const auto include = [&](const Timeline& each) {
    for (const auto& [id, count] : each.after) clock[id] = std::max(clock[id], count);
    if (each.proven < each.issued) clock[each.id] = each.issued;
  };
  include(timeline);
  if (!timeline.is_legacy()) return clock;
  for (const Timeline* other : unproven_) {
    if (other->blocking && other->context == timeline.context) include(*other);
  }
  return clock;
}

Clock Timelines::end_of(CUcontext context, const ContextState& device) {
  using Origin = ContextState::Origin;
  Clock clock;
  for (const Timeline* timeline : unproven_) {
    // A primary context waits for the green contexts made from it.
    const bool is_offshoot = device.origin == Origin::primary &&
                             timeline->device.origin == Origin::green &&
                             timeline->device.device == device.device;
    if (timeline->context != context && !is_offshoot) continue;
    for (const auto& [id, count] : timeline->after) clock[id] = std::max(clock[id], count);
    clock[timeline->id] = timeline->issued;
  }
  // An idle stream may still be waiting for another context's event.
  for (const auto& [stream, timeline] : by_stream_) {
    if (timeline->context == context && !timeline->after.empty()) {
      merge(timeline->after, {});
      for (const auto& [id, count] : timeline->after) clock[id] = std::max(clock[id], count);
    }
  }
  return clock;
}

std::uint64_t Timelines::add_operation(Timeline& timeline, const Moment& moment) {
  take_place(timeline);
  if (timeline.proven == timeline.issued) unproven_.insert(&timeline);
  timeline.last_operation = moment;
  return ++timeline.issued;
}

std::uint64_t Timelines::add_device_work(Timeline& timeline, const Launch& launch) {
  const std::uint64_t number = add_operation(timeline, launch.moment);
  std::deque<Timeline::Batch>& batches = timeline.batches;
  if (batches.empty()) changed_ = true;
  if (pending_host_functions_ == 0) {
    batches.resize(1);
    batches[0].after.clear();
  } else if (batches.empty() || !timeline.may_extend_batch) {
    batches.push_back({.after = timeline.after});
    batches.back().after[timeline.id] = number;
  }
  batches.back().last = number;
  batches.back().launch = launch;
  timeline.may_extend_batch = true;
  return number;
}

std::uint64_t Timelines::add_host_function(Timeline& timeline, const Moment& moment) {
  const std::uint64_t number = add_operation(timeline, moment);
  timeline.host_functions.insert(number);
  timeline.may_extend_batch = false;
  ++pending_host_functions_;
  return number;
}

void Timelines::finish_host_function(TimelineId id, std::uint64_t number) {
  Timeline* timeline = find(id);
  if (timeline == nullptr) return;
  pending_host_functions_ -= timeline->host_functions.erase(number);
  changed_ = true;
}

void Timelines::prove(const Clock& clock) {
  for (const auto& [id, count] : clock) prove(id, count);
}

void Timelines::prove(TimelineId id, std::uint64_t count) {
  Timeline* timeline = find(id);
  if (timeline == nullptr || timeline->proven >= count) return;
  timeline->proven = count;
  while (!timeline->batches.empty() && timeline->batches.front().last <= count) {
    timeline->batches.pop_front();
  }
  changed_ = true;
  if (timeline->proven < timeline->issued) return;
  unproven_.erase(timeline);
  if (timeline->destroyed) remove(*timeline);
}

bool Timelines::is_proven(const Clock& clock) {
  return std::ranges::all_of(clock, [&](const auto& entry) {
    const Timeline* timeline = find(entry.first);
    return timeline == nullptr || timeline->proven >= entry.second;
  });
}

bool Timelines::is_active(const Timeline& timeline) {
  if (!timeline.device.limited || timeline.batches.empty()) return false;
  return std::ranges::none_of(timeline.batches.front().after, [&](const auto& entry) {
    const Timeline* earlier = find(entry.first);
    return earlier != nullptr && !earlier->host_functions.empty() &&
           *earlier->host_functions.begin() <= entry.second;
  });
}

Timeline* Timelines::latest_active() {
  Timeline* latest = nullptr;
  const auto launched_at = [](const Timeline& timeline) {
    return std::pair(timeline.batches.back().launch.moment.nanoseconds, timeline.id);
  };
  for (Timeline* timeline : unproven_) {
    if (!is_active(*timeline)) continue;
    if (latest == nullptr || launched_at(*timeline) > launched_at(*latest)) latest = timeline;
  }
  return latest;
}

}  // namespace cuguard::managed
