#include "runtime/managed/timelines.hpp"

#include <algorithm>

namespace cuguard::managed {
namespace {

// A program that never synchronizes must not grow without end. The newer ones keep the GPU busy.
constexpr std::size_t most_destroyed_streams = 1024;

// cuda.h: a call on a primary context applies to the green contexts made from it too.
bool is_part_of(const Timeline& timeline, CUcontext context, const ContextState& device) {
  using Origin = ContextState::Origin;
  return timeline.context == context ||
         (device.origin == Origin::primary && timeline.device.origin == Origin::green &&
          timeline.device.device == device.device);
}

}  // namespace

Timeline* Timelines::find(StreamKey key, CUcontext context) {
  const auto found = by_stream_.find({key, context});
  if (found == by_stream_.end()) return nullptr;
  found->second->recently_used = true;
  return found->second;
}

Timeline* Timelines::find(TimelineId id) {
  const auto found = all_.find(id);
  return found != all_.end() ? &found->second : nullptr;
}

// Nothing says when a thread's stream has gone, but an idle timeline can be made again at no loss.
void Timelines::remove_idle_per_thread_streams() {
  std::erase_if(by_stream_, [&](const auto& entry) {
    Timeline& timeline = *entry.second;
    if (timeline.stream != CU_STREAM_PER_THREAD || timeline.has_attached_memory ||
        std::exchange(timeline.recently_used, false) || !is_proven(end_of(timeline))) {
      return false;
    }
    remove(timeline);
    return true;
  });
  size_for_next_sweep_ = by_stream_.size() * 5 / 4 + 64;
}

Timeline& Timelines::add(StreamKey key, CUcontext context) {
  if (by_stream_.size() >= size_for_next_sweep_) remove_idle_per_thread_streams();
  Timeline& timeline = all_[++last_id_];
  timeline.id = last_id_;
  by_stream_[{key, context}] = &timeline;
  return timeline;
}

void Timelines::remove(Timeline& timeline) {
  if (timeline.tail != nullptr) spare_events_.emplace(timeline.context, timeline.tail);
  pending_host_functions_ -= timeline.host_functions.size();
  unproven_.erase(&timeline);
  waiting_.erase(&timeline);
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
  for (auto next = all_.begin(); next != all_.end();) {
    Timeline& timeline = (next++)->second;
    if (timeline.context == context) remove(timeline);
  }
  spare_events_.erase(context);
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

[[gnu::noinline]] void Timelines::follow(Timeline& timeline, const Clock& clock) {
  if (clock.empty()) return;
  merge(timeline.after, clock);
  if (!timeline.after.empty()) waiting_.insert(&timeline);
  timeline.may_extend_batch = false;
}

void Timelines::make_context_follow(CUcontext context, const ContextState& device,
                                    const Clock& clock) {
  auto& wait = context_waits_[context];
  wait.first = device;
  merge(wait.second, clock);
}

void Timelines::take_place(Timeline& timeline) {
  for (const auto& [context, wait] : context_waits_) {
    if (is_part_of(timeline, context, wait.first)) follow(timeline, wait.second);
  }
  if (timeline.is_legacy()) {
    const bool is_alone = unproven_.size() == unproven_.count(&timeline);
    if (!is_alone) follow(timeline, end_of(timeline));
  } else if (timeline.blocking) {
    Timeline* legacy = find(key_of(CU_STREAM_LEGACY), timeline.context);
    if (legacy == nullptr) return;
    follow(timeline, legacy->after);
    if (legacy->proven < legacy->issued) follow(timeline, {{legacy->id, legacy->issued}});
  }
}

Clock Timelines::end_of_all(absl::FunctionRef<bool(const Timeline&)> covers) {
  Clock clock;
  for (const Timeline* timeline : unproven_) {
    if (covers(*timeline)) clock[timeline->id] = timeline->issued;
  }
  // A stream with no work of its own may still be waiting for another's.
  absl::erase_if(waiting_, [&](Timeline* timeline) {
    if (!covers(*timeline)) return false;
    merge(timeline->after, {});
    for (const auto& [id, count] : timeline->after) clock[id] = std::max(clock[id], count);
    return timeline->after.empty();
  });
  return clock;
}

[[gnu::noinline]] Clock Timelines::end_of(Timeline& timeline) {
  if (timeline.is_legacy()) {
    return end_of_all(
        [&](const Timeline& each) { return each.blocking && each.context == timeline.context; });
  }
  Clock clock = timeline.after;
  if (timeline.proven < timeline.issued) clock[timeline.id] = timeline.issued;
  return clock;
}

Clock Timelines::end_of(CUcontext context, const ContextState& device) {
  return end_of_all([&](const Timeline& each) { return is_part_of(each, context, device); });
}

std::uint64_t Timelines::add_operation(Timeline& timeline, const Moment& moment) {
  take_place(timeline);
  if (timeline.proven == timeline.issued) unproven_.insert(&timeline);
  timeline.last_operation = moment;
  ++operations_;
  return ++timeline.issued;
}

[[gnu::noinline]] void Timelines::prepare_batch(Timeline& timeline, std::uint64_t number) {
  std::deque<Timeline::Batch>& batches = timeline.batches;
  if (batches.empty()) changed_ = true;
  if (pending_host_functions_ == 0) {
    batches.resize(1);
    batches[0].after.clear();
  } else if (batches.empty() || !timeline.may_extend_batch) {
    batches.push_back({.after = timeline.after});
    batches.back().after[timeline.id] = number;
  }
}

std::uint64_t Timelines::add_device_work(Timeline& timeline, const Launch& launch) {
  const std::uint64_t number = add_operation(timeline, launch.moment);
  const bool has_one_batch = timeline.batches.size() == 1 && timeline.batches[0].after.empty();
  if (pending_host_functions_ != 0 || !has_one_batch) prepare_batch(timeline, number);
  Timeline::Batch& batch = timeline.batches.back();
  batch.last = number;
  batch.order = operations_;
  batch.launch = launch;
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

Timeline* Timelines::any_active() {
  const auto found =
      std::ranges::find_if(unproven_, [&](Timeline* each) { return is_active(*each); });
  return found != unproven_.end() ? *found : nullptr;
}

Timeline* Timelines::latest_active() {
  Timeline* latest = nullptr;
  for (Timeline* timeline : unproven_) {
    if (!is_active(*timeline)) continue;
    if (latest == nullptr || timeline->batches.back().order > latest->batches.back().order)
      latest = timeline;
  }
  return latest;
}

}  // namespace cuguard::managed
