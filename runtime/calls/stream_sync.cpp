#include "runtime/calls/stream_sync.hpp"

#include <fmt/core.h>

#include "policy/sync_mode.hpp"
#include "runtime/attention.hpp"
#include "runtime/calls/contexts.hpp"
#include "runtime/calls/patience.hpp"
#include "runtime/capture/captures.hpp"
#include "runtime/capture/watch.hpp"
#include "runtime/driver.hpp"
#include "runtime/gate/gate.hpp"
#include "runtime/managed/streams.hpp"
#include "runtime/report/report.hpp"
#include "runtime/settings.hpp"

namespace cuguard {
namespace {

SyncPlan plan_for(const StreamFacts& facts) {
  return facts.known ? plan_stream_destroy(settings().sync_mode, facts.device.limited) : SyncPlan{};
}

// Queries until the work is done or fails. Returns why it stopped early, or nothing.
std::optional<std::string> wait_for(const UnfinishedWait& work, CUresult& state) {
  if (gate::running_callback != nullptr) return "a callback cannot wait for a stream";
  Patience patience(gate::holds_interpreter_lock());
  for (; state == CUDA_ERROR_NOT_READY; state = work.query()) {
    if (std::optional<std::string> obstacle = patience.obstacle()) return obstacle;
    patience.pause();
  }
  return std::nullopt;
}

}  // namespace

CUevent mark_earlier_work(CUstream stream) {
  if (settings().sync_mode == 0) return nullptr;
  const StreamFacts facts = facts_of(stream);
  if (facts.number == 0 || !plan_for(facts).acts()) return nullptr;
  if (capture::is_capturing(stream)) return nullptr;
  const driver::RelaxedCaptureMode relaxed;
  CUevent event = driver::create_event_in(facts.context);
  if (event != nullptr) DRIVER(cuEventRecord)(event, stream);
  return event;
}

SyncOutcome apply_sync_mode(CUstream stream) {
  const StreamFacts facts = facts_of(stream);
  const SyncPlan plan = plan_for(facts);
  if (!plan.acts()) return {};

  UnfinishedWait work{.context = facts.context};
  if (!capture::is_capturing(stream)) {
    work.stream = stream;
  } else {
    const Locked<Captures> captures;
    Member* member = captures->member(key_of(stream)).second;
    if (member != nullptr) work.event = std::exchange(member->earlier_work, nullptr);
  }
  const bool can_query = work.stream != nullptr || work.event != nullptr;

  // On a limited device the model decides: finished work that nobody waited for still counts, and
  // a successful query would itself be the synchronization that the warning is about.
  std::optional<Moment> launched;
  if (facts.device.limited) {
    launched = managed::unsynchronized_work(stream);
    work.proof = managed::proof_for(stream);
  }
  const driver::RelaxedCaptureMode relaxed;
  CUresult state = CUDA_SUCCESS;
  if (can_query && (plan.wait || !facts.device.limited)) {
    const bool is_safe = relaxed.entered() || !attention::on(attention::capturing);
    state = is_safe ? work.query() : CUDA_ERROR_NOT_READY;
  }

  const std::string name = stream_name(stream, facts.number);
  const auto tell = [&](Check check, const std::string& message, const char* action) {
    report({check,
            message,
            action,
            {{"destroyed", Moment::now()},
             {"launched", launched.value_or(Moment{})},
             {"created", facts.created}}});
  };
  if (plan.warn && (launched || state == CUDA_ERROR_NOT_READY)) {
    tell(Check::stream_destroy_unsynchronized,
         fmt::format("cuStreamDestroy on {}, whose work was never synchronized", name),
         plan.wait ? "synchronizing the stream first" : "stream destroyed without waiting");
  }
  if (plan.wait && state == CUDA_ERROR_NOT_READY) {
    const std::optional<std::string> obstacle =
        relaxed.entered() || gate::running_callback != nullptr
            ? wait_for(work, state)
            : "the driver would not leave this thread's capture mode";
    if (obstacle) {
      tell(Check::stream_sync_timeout,
           fmt::format("{} was destroyed without synchronizing: {}", name, *obstacle),
           "the wait goes on in the background");
      return {.unfinished = std::move(work)};
    }
  }
  if (plan.wait && can_query && state == CUDA_SUCCESS) managed::accept(work.proof);
  if (work.event != nullptr) DRIVER(cuEventDestroy_v2)(work.event);
  return {.error = state == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : state};
}

}  // namespace cuguard
