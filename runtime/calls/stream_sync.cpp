#include "runtime/calls/stream_sync.hpp"

#include <fmt/core.h>

#include "policy/sync_mode.hpp"
#include "runtime/attention.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/calls/contexts.hpp"
#include "runtime/calls/patience.hpp"
#include "runtime/capture/captures.hpp"
#include "runtime/capture/watch.hpp"
#include "runtime/driver.hpp"
#include "runtime/gate/gate.hpp"
#include "runtime/managed/streams.hpp"
#include "runtime/report/report.hpp"

namespace cuguard {
namespace {

SyncPlan plan_for(const StreamFacts& facts) {
  return facts.known ? plan_stream_destroy(settings().sync_mode, facts.device.limited) : SyncPlan{};
}

// On a limited device a query that succeeds is a synchronization, and would hide the crash that
// the warning is about.
bool queries(const SyncPlan& plan, const StreamFacts& facts) {
  return facts.device.limited ? plan.wait : plan.warn;
}

// Queries until the work is done or fails. Returns why it stopped early, or nothing.
std::optional<std::string> wait_for(const UnfinishedWait& work, CUresult& state) {
  if (gate::running_callback != nullptr) return "a callback cannot wait for a stream";
  BoundedWait patience(gate::holds_interpreter_lock());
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
  const SyncPlan plan = plan_for(facts);
  if (facts.number == 0 || !queries(plan, facts) || capture::is_capturing(stream)) return nullptr;
  if (!managed::unsynchronized_work(stream)) return nullptr;
  const driver::RelaxedCaptureMode relaxed;
  // The event would itself be pending for a while, and behind the legacy stream's work.
  if (!facts.device.limited && relaxed.entered() && DRIVER(cuStreamQuery)(stream) == CUDA_SUCCESS) {
    return nullptr;
  }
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

  // A query cannot tell the stream's own work from an event record or wait that is pending.
  const std::optional<CallSite> launched = managed::unsynchronized_work(stream);
  const bool asks = (work.stream != nullptr || work.event != nullptr) && queries(plan, facts);
  if (asks) work.proof = managed::proof_for(stream);
  const driver::RelaxedCaptureMode relaxed;
  CUresult state = CUDA_SUCCESS;
  if (asks) {
    const bool is_safe = relaxed.entered() || !attention::on(attention::capturing);
    state = is_safe ? work.query() : CUDA_ERROR_NOT_READY;
  }
  const bool is_running = launched && state == CUDA_ERROR_NOT_READY;

  const std::string name = stream_name(stream, facts.number);
  const auto tell = [&](Check check, const std::string& message, const char* action) {
    report({check,
            message,
            action,
            {{"destroyed", CallSite::now()},
             {"launched", launched.value_or(CallSite{})},
             {"created", facts.created}}});
  };
  if (plan.warn && (facts.device.limited ? launched.has_value() : is_running)) {
    tell(Check::stream_destroy_unsynchronized,
         fmt::format("cuStreamDestroy on {}, whose work was never synchronized", name),
         plan.wait ? "synchronizing the stream first" : "stream destroyed without waiting");
  }
  if (plan.wait && is_running) {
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
  if (asks && state == CUDA_SUCCESS) managed::accept(work.proof);
  if (work.event != nullptr) DRIVER(cuEventDestroy_v2)(work.event);
  return {.error = state == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : state};
}

}  // namespace cuguard
