#include "runtime/state/order/streams.hpp"

#include <thread>

#include "runtime/state/contexts.hpp"

namespace cuguard {
namespace {

// Null if the stream is unknown.
std::unique_ptr<Timeline> new_timeline(CUstream stream) {
  const StreamFacts facts = facts_of(stream);
  if (facts.context.handle == nullptr) return nullptr;
  using Type = Timeline::Type;
  auto timeline = std::make_unique<Timeline>();
  timeline->type = facts.blocking ? Type::blocking : Type::non_blocking;
  if (stream == CU_STREAM_LEGACY) timeline->type = Type::legacy;
  timeline->context = facts.context.handle;
  if (facts.context.type == Context::Type::green) {
    timeline->primary_context = driver::primary_context_of(stream);
  }
  timeline->stream = stream;
  timeline->number = facts.number;
  timeline->on_limited_device = facts.context.limited;
  return timeline;
}

}  // namespace

[[gnu::noinline]] bool make_timeline(CUstream stream, CUcontext context) {
  std::unique_ptr<Timeline> fresh = new_timeline(stream);
  if (!fresh) return false;
  const ChangingModel model;
  if (model->timelines.timeline_of(key_of(stream), context) == nullptr)
    model->timelines.add_timeline(key_of(stream), context, std::move(fresh));
  return true;
}

std::optional<UnsynchronizedWork> unsynchronized_work(CUstream stream) {
  const Locked<DeviceModel> model;
  const Timeline* timeline = model->timelines.timeline_of(key_of(stream), nullptr);
  if (timeline == nullptr || timeline->proven >= timeline->last_work) return std::nullopt;
  return UnsynchronizedWork{timeline->last_work_site,
                            timeline->last_host_function_begun == timeline->last_work};
}

Clock proof_for(CUstream stream) {
  Clock proof;
  with_timeline(stream, [&](DeviceModel& model, Timeline& timeline) {
    proof = model.timelines.end_of(timeline);
  });
  return proof;
}

void prove_done(const Clock& proof) {
  if (!proof.empty()) ChangingModel()->timelines.prove(proof);
}

void note_stream_destroyed(Call& call, CUstream stream) {
  const CallSite& site = call.site();
  for (;; std::this_thread::yield()) {
    const ChangingModel model;
    const Timeline* timeline = model->timelines.timeline_of(key_of(stream), nullptr);
    if (timeline == nullptr || timeline->borrowers == 0)
      return model->timelines.stream_destroyed(key_of(stream), site);
  }
}

}  // namespace cuguard
