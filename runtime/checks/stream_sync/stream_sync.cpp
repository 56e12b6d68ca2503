#include "runtime/checks/stream_sync/stream_sync.hpp"

#include <fmt/core.h>
#include <map>

#include "policy/sync_mode.hpp"
#include "runtime/checks/stream_sync/background_waits.hpp"
#include "runtime/driver/own_calls.hpp"
#include "runtime/python/lifecycle.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/bounded_wait.hpp"
#include "runtime/state/captures.hpp"
#include "runtime/state/contexts.hpp"
#include "runtime/state/order/streams.hpp"

namespace cuguard::stream_sync {
namespace {

SyncPlan plan_for(const StreamFacts& facts) {
  return facts.context.handle != nullptr
             ? plan_stream_destroy(settings().sync_mode, facts.context.limited)
             : SyncPlan{};
}

// Queries until the work is done or fails. Returns why it stopped early, or nothing.
std::optional<std::string> wait_for(const UnfinishedWait& work, CUresult& state) {
  if (in_callback()) return "a callback cannot wait for a stream";
  BoundedWait wait(python::holds_gil());
  for (; state == CUDA_ERROR_NOT_READY; state = work.query()) {
    if (std::optional<std::string> obstacle = wait.obstacle()) return obstacle;
    wait.pause();
  }
  return std::nullopt;
}

// A capturing stream cannot be queried, so an event marks the work that was queued before the
// stream last entered a capture.
struct Markers : std::map<CUstream, UnfinishedWait> {};

UnfinishedWait take_marker(CUstream stream) {
  const auto taken = Locked<Markers>()->extract(stream);
  return taken ? taken.mapped() : UnfinishedWait{};
}

// Without an event if there is no such work, or the sync mode would not wait for it.
UnfinishedWait mark_earlier_work(CUstream stream) {
  const StreamFacts facts = facts_of(stream);
  if (facts.number == 0 || !plan_for(facts).wait || is_capturing(stream)) return {};
  if (!unsynchronized_work(stream)) return {};
  const driver::RelaxedCaptureMode relaxed;
  CUevent event = driver::create_event_in(facts.context.handle);
  if (event != nullptr) DRIVER(cuEventRecord)(event, stream);
  return {.context = facts.context.handle, .event = event};
}

CUresult enter_capture(Call& call, CUstream stream) {
  UnfinishedWait marker = mark_earlier_work(stream);
  const CUresult result = call.proceed();
  if (result == CUDA_SUCCESS) std::swap(marker, (*Locked<Markers>())[stream]);
  marker.release();
  return result;
}

CUresult wait_for_event(Call& call, CUstream stream, CUevent event) {
  const bool forks = slow_path::is_on(slow_path::capturing) &&
                     Locked<Captures>()->would_fork(event, key_of(call.stream()));
  return forks ? enter_capture(call, stream) : call.proceed();
}

struct SyncOutcome {
  CUresult error = CUDA_SUCCESS;  // met by the query or the wait
  std::optional<UnfinishedWait> unfinished;
};

// The warning rests on the program's own proof alone. A query would make it depend on timing, and
// on a limited device one that succeeded would hide the crash that the warning is about.
SyncOutcome apply_sync_mode(CUstream stream) {
  const StreamFacts facts = facts_of(stream);
  const SyncPlan plan = plan_for(facts);
  if (!plan.acts()) return {};
  const std::optional<UnsynchronizedWork> launched = unsynchronized_work(stream);
  const std::string name = stream_name(stream, facts.number);
  const auto tell = [&](Check check, const std::string& message, const char* action) {
    report({check,
            message,
            action,
            {{"destroyed", CallSite::now()},
             {"launched", launched->queued},
             {"created", facts.created}}});
  };
  if (plan.warn && launched && !launched->may_have_signalled) {
    tell(Check::stream_destroy_unsynchronized,
         fmt::format("cuStreamDestroy on {}, whose work was never synchronized", name),
         plan.wait ? "synchronizing the stream first" : "stream destroyed without waiting");
  }
  if (!plan.wait) return {};

  UnfinishedWait work = take_marker(stream);
  if (!is_capturing(stream)) {
    work.release();
    work = {.context = facts.context.handle, .stream = stream};
  }
  if (work.stream == nullptr && work.event == nullptr) return {};
  work.proof = proof_for(stream);
  const driver::RelaxedCaptureMode relaxed;
  const bool is_safe = relaxed.entered() || !slow_path::is_on(slow_path::capturing);
  CUresult state = is_safe ? work.query() : CUDA_ERROR_NOT_READY;
  // A query cannot tell the stream's own work from an event record or wait that is pending.
  if (launched && state == CUDA_ERROR_NOT_READY) {
    const std::optional<std::string> obstacle =
        relaxed.entered() || in_callback()
            ? wait_for(work, state)
            : "the driver would not leave this thread's capture mode";
    if (obstacle) {
      tell(Check::stream_sync_timeout,
           fmt::format("{} was destroyed without synchronizing: {}", name, *obstacle),
           "the wait goes on in the background");
      return {.unfinished = std::move(work)};
    }
  }
  if (state == CUDA_SUCCESS) prove_done(work.proof);
  if (work.event != nullptr) DRIVER(cuEventDestroy_v2)(work.event);
  return {.error = state == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : state};
}

// The stream is dead for the host. The driver's destroy follows when the background wait is over.
CUresult hand_over(Call& call, CUstream stream) {
  note_stream_destroyed(call, stream);
  const Death death = death_by(call);
  Registry registry(Kind::stream, stream);
  Record* record = registry.find_live(Kind::stream, stream);
  if (record != nullptr) registry.retire(*record, death);
  return record != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult destroy_stream(Call& call, CUstream stream) {
  if (is_default_stream(stream)) return call.proceed();
  const auto [error, unfinished] = apply_sync_mode(stream);
  const bool keeps_stream = unfinished && unfinished->stream != nullptr;
  const CUresult result = keeps_stream ? hand_over(call, stream) : call.proceed();
  if (unfinished && (result == CUDA_SUCCESS || !keeps_stream)) finish_in_background(*unfinished);
  return error != CUDA_SUCCESS ? error : result;
}

}  // namespace

void attend(const Steps& all_steps) {
  const Steps steps = all_steps.when(slow_path::syncing_streams);
  steps.around<destroy_stream, cuStreamDestroy, cuStreamDestroy_v2>();
  steps.around<enter_capture>(with_effect<Effect::begin_capture>);
  steps.around<wait_for_event, cuStreamWaitEvent>();
  context_ending.subscribe(
      [](Call&, const ContextEnd& end) { cancel_background_waits(end.context); });
  context_ended.subscribe([](Call&, const ContextEnd& end) {
    const Locked<Markers> markers;
    std::erase_if(*markers, [&](const auto& each) { return each.second.context == end.context; });
  });
}

}  // namespace cuguard::stream_sync
