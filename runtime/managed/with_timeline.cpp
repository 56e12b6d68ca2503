#include "runtime/managed/with_timeline.hpp"

#include "runtime/attention.hpp"
#include "runtime/calls/contexts.hpp"
#include "runtime/capture/watch.hpp"
#include "runtime/driver.hpp"

namespace cuguard::managed {

CUcontext detail::context_in_key(CUstream stream) {
  const bool is_default = stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  return is_default ? driver::current_context() : nullptr;
}

[[gnu::noinline]] void detail::with_new_timeline(CUstream stream, CUcontext context,
                                                 absl::FunctionRef<void(Model&, Timeline&)> work) {
  const StreamFacts facts = facts_of(stream);
  if (!facts.known) return;
  const StreamKey key = key_of(stream);
  using Type = Timeline::Type;
  auto timeline = std::make_unique<Timeline>();
  timeline->type = facts.stream.blocking ? Type::blocking : Type::non_blocking;
  if (stream == CU_STREAM_LEGACY) timeline->type = Type::legacy;
  timeline->context = facts.context;
  if (facts.device.origin == ContextState::Origin::green)
    timeline->primary_context = driver::primary_context_of(stream);
  timeline->stream = stream;
  timeline->number = facts.number;
  timeline->on_limited_device = facts.device.limited;
  const ChangingModel model;
  // The lock was free while the driver was asked.
  if (Timeline* known = model->timelines.timeline_of(key, context)) return work(*model, *known);
  work(*model, model->timelines.add_timeline(key, context, std::move(timeline)));
}

bool is_captured(CUstream stream) {
  return attention::on(attention::capturing) && capture::is_capturing(stream);
}

}  // namespace cuguard::managed
