#include "runtime/managed/streams.hpp"

#include "runtime/attention.hpp"
#include "runtime/calls/contexts.hpp"
#include "runtime/capture/watch.hpp"
#include "runtime/driver.hpp"
#include "runtime/managed/model.hpp"
#include "runtime/os/pages.hpp"

namespace cuguard::managed {
namespace {

CUcontext context_in_key(CUstream stream) {
  const bool is_default = stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  return is_default ? driver::current_context() : nullptr;
}

TimelineId timeline_of(CUstream stream) {
  const StreamKey key = key_of(stream);
  CUcontext context = context_in_key(stream);
  {
    const Locked<Model> model;
    if (const Timeline* known = model->timelines.find(key, context)) return known->id;
  }
  const StreamFacts facts = facts_of(stream);
  if (!facts.known) return 0;
  const Locked<Model> model;
  if (const Timeline* known = model->timelines.find(key, context)) return known->id;
  Timeline& timeline = model->timelines.add(key, context);
  timeline.stream = stream;
  timeline.number = facts.number;
  timeline.context = facts.context;
  timeline.device = facts.device;
  timeline.blocking = facts.stream.blocking;
  return timeline.id;
}

}  // namespace

TimelineId running_timeline(CUstream stream) {
  const bool is_captured = attention::on(attention::capturing) && capture::is_capturing(stream);
  return is_captured ? 0 : timeline_of(stream);
}

std::optional<Moment> unsynchronized_work(CUstream stream) {
  const Locked<Model> model;
  const Timeline* timeline = model->timelines.find(key_of(stream), nullptr);
  if (timeline == nullptr || timeline->proven == timeline->issued) return std::nullopt;
  return timeline->last_operation;
}

Clock proof_for(CUstream stream) {
  const TimelineId id = timeline_of(stream);
  const Locked<Model> model;
  Timeline* timeline = model->timelines.find(id);
  return timeline != nullptr ? model->timelines.end_of(*timeline) : Clock{};
}

void accept(const Clock& proof) {
  if (!proof.empty()) ChangingModel()->timelines.prove(proof);
}

void stream_destroyed(CUstream stream, const Moment& moment) {
  ChangingModel()->timelines.stream_destroyed(key_of(stream), moment);
}

void context_ended(CUcontext context) {
  if (!attention::on(attention::limited_device)) return;
  const ChangingModel model;
  model->timelines.context_ended(context);
  auto& allocations = model->allocations();
  for (auto next = allocations.begin(); next != allocations.end();) {
    Allocation& allocation = (next++)->second;
    if (allocation.context != context) continue;
    if (allocation.emulated()) os::unmap_pages(allocation.begin, allocation.mapped_size);
    model->remove(allocation);
  }
}

void code_is_unloading() {
  const Locked<Model> model;
  for (Timeline* timeline : model->timelines.unproven()) {
    for (Timeline::Batch& batch : timeline->batches) batch.launch.kernel = nullptr;
  }
}

void open_everything() {
  if (existing_process_state<Guarded<Model>>() == nullptr) return;
  ChangingModel()->hold_everything_open(1);
}

}  // namespace cuguard::managed
