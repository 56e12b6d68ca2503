#include "runtime/state/order/streams.hpp"

#include "runtime/driver/own_calls.hpp"
#include "runtime/state/captures.hpp"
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

bool is_captured(CUstream stream) {
  return slow_path::is_on(slow_path::capturing) && is_capturing(stream);
}

void with_timeline(CUstream stream, TimelineWork work) {
  const StreamKey key = key_of(stream);
  CUcontext context = is_default_stream(stream) ? driver::current_context() : nullptr;
  // The driver is asked about a new stream between the two rounds, with the lock free.
  std::unique_ptr<Timeline> fresh;
  do {
    const ChangingModel model;
    if (Timeline* known = model->timelines.timeline_of(key, context)) return work(*model, *known);
    if (fresh) return work(*model, model->timelines.add_timeline(key, context, std::move(fresh)));
  } while ((fresh = new_timeline(stream)));
}

void with_running_timeline(CUstream stream, TimelineWork work) {
  if (!is_captured(stream)) with_timeline(stream, work);
}

std::optional<CallSite> unsynchronized_work(CUstream stream) {
  const Locked<DeviceModel> model;
  const Timeline* timeline = model->timelines.timeline_of(key_of(stream), nullptr);
  if (timeline == nullptr || timeline->proven == timeline->issued) return std::nullopt;
  return timeline->last_operation;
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
  ChangingModel()->timelines.stream_destroyed(key_of(stream), site);
}

}  // namespace cuguard
