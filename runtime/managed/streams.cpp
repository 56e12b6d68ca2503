#include "runtime/managed/streams.hpp"

#include "runtime/attention.hpp"
#include "runtime/managed/with_timeline.hpp"

namespace cuguard::managed {

std::optional<CallSite> unsynchronized_work(CUstream stream) {
  const Locked<Model> model;
  const Timeline* timeline = model->timelines.timeline_of(key_of(stream), nullptr);
  if (timeline == nullptr || timeline->proven == timeline->issued) return std::nullopt;
  return timeline->last_operation;
}

Clock proof_for(CUstream stream) {
  Clock proof;
  with_timeline(
      stream, [&](Model& model, Timeline& timeline) { proof = model.timelines.end_of(timeline); });
  return proof;
}

void accept(const Clock& proof) {
  if (!proof.empty()) ChangingModel()->timelines.prove(proof);
}

void stream_destroyed(CUstream stream, const CallSite& site) {
  ChangingModel()->timelines.stream_destroyed(key_of(stream), site);
}

void context_ended(CUcontext context) {
  if (!attention::on(attention::ordering_streams)) return;
  const ChangingModel model;
  model->timelines.context_ended(context);
  auto& allocations = model->allocations();
  for (auto next = allocations.begin(); next != allocations.end();) {
    Allocation& allocation = (next++)->second;
    if (allocation.context == context) model->remove(allocation);
  }
}

void code_is_unloading() {
  const Locked<Model> model;
  model->timelines.for_each_unproven([](Timeline& timeline) {
    for (Timeline::Batch& batch : timeline.batches) batch.launch.kernel = nullptr;
  });
}

void open_everything() {
  if (existing_process_state<Guarded<Model>>() == nullptr) return;
  ChangingModel()->hold_everything_open(1);
}

}  // namespace cuguard::managed
