#include "runtime/state/order/timelines.hpp"

namespace cuguard {
namespace {

// Bounds the destroyed streams with unproven work, for a program that never synchronizes. Dropping
// the oldest is safe, because the newer ones still mark the GPU as busy.
constexpr std::size_t most_destroyed_streams = 1024;

}  // namespace

[[gnu::noinline]] void Timelines::look_up(StreamKey key, CUcontext context) {
  last_asked_ = {key, context};
  const auto found = by_stream_.find(last_asked_);
  last_found_ = found != by_stream_.end() ? found->second : nullptr;
  if (last_found_ != nullptr) last_found_->recently_used = true;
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
  last_found_ = nullptr;
  size_for_next_sweep_ = by_stream_.size() * 5 / 4 + 64;
}

Timeline& Timelines::add_timeline(StreamKey key, CUcontext context,
                                  std::unique_ptr<Timeline> timeline) {
  if (by_stream_.size() >= size_for_next_sweep_) remove_idle_per_thread_streams();
  auto& added = static_cast<Timeline&>(add(std::move(timeline)));
  added.key = key;
  by_stream_[{key, context}] = &added;
  return added;
}

void Timelines::for_each_unproven(absl::FunctionRef<void(Timeline&)> visit) const {
  for (OrderedStream* stream : unproven()) visit(static_cast<Timeline&>(*stream));
}

void Timelines::on_removal(OrderedStream& stream) {
  const auto& timeline = static_cast<Timeline&>(stream);
  if (timeline.tail != nullptr) spare_events_.emplace(timeline.context, timeline.tail);
  destroyed_.erase(timeline.id);
  last_found_ = nullptr;
  changed_ = true;
}

void Timelines::on_proof(OrderedStream& stream) {
  auto& timeline = static_cast<Timeline&>(stream);
  while (!timeline.batches.empty() && timeline.batches.front().last <= timeline.proven) {
    timeline.batches.pop_front();
  }
  changed_ = true;
  if (timeline.destroyed && timeline.proven == timeline.issued) remove(timeline);
}

void Timelines::stream_destroyed(StreamKey key, const CallSite& site) {
  Timeline* timeline = timeline_of(key, nullptr);
  if (timeline == nullptr) return;
  by_stream_.erase({key, nullptr});
  last_found_ = nullptr;
  timeline->destroyed = site;
  if (timeline->proven == timeline->issued) return remove(*timeline);
  destroyed_.insert(timeline->id);
  if (destroyed_.size() > most_destroyed_streams) remove(*find(*destroyed_.begin()));
}

void Timelines::context_ended(CUcontext context) {
  std::erase_if(by_stream_, [&](const auto& entry) { return entry.second->context == context; });
  remove_context(context);
  spare_events_.erase(context);  // they went with it
}

[[gnu::noinline]] void Timelines::prepare_batch(Timeline& timeline) {
  std::deque<Timeline::Batch>& batches = timeline.batches;
  if (batches.empty()) changed_ = true;
  if (!has_pending_host_functions()) {
    batches.resize(1);
    batches[0].after.clear();
  } else if (batches.empty() || batches.back().revision != timeline.revision) {
    batches.push_back({.after = timeline.after});
    batches.back().after[timeline.id] = timeline.issued;
  }
}

void Timelines::mark_as_device_work(Timeline& timeline, const Launch& launch) {
  const bool has_one_batch = timeline.batches.size() == 1 && timeline.batches[0].after.empty();
  if (has_pending_host_functions() || !has_one_batch) prepare_batch(timeline);
  Timeline::Batch& batch = timeline.batches.back();
  batch.last = timeline.issued;
  batch.order = ++launches_;
  batch.revision = timeline.revision;
  batch.launch = launch;
}

bool Timelines::is_active(const Timeline& timeline) const {
  return timeline.on_limited_device && !timeline.batches.empty() &&
         !includes_pending_host_function(timeline.batches.front().after);
}

Timeline* Timelines::any_active() const {
  for (OrderedStream* stream : unproven()) {
    if (auto* timeline = static_cast<Timeline*>(stream); is_active(*timeline)) return timeline;
  }
  return nullptr;
}

Timeline* Timelines::latest_active() const {
  Timeline* latest = nullptr;
  for_each_unproven([&](Timeline& timeline) {
    if (!is_active(timeline)) return;
    if (latest == nullptr || timeline.batches.back().order > latest->batches.back().order)
      latest = &timeline;
  });
  return latest;
}

}  // namespace cuguard
