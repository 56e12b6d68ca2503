#include "runtime/capture/watch.hpp"

#include "runtime/attention.hpp"
#include "runtime/base/word_hash.hpp"
#include "runtime/calls/contexts.hpp"
#include "runtime/calls/dead_handles.hpp"
#include "runtime/capture/blame.hpp"
#include "runtime/capture/opening.hpp"
#include "runtime/driver.hpp"
#include "runtime/tracker.hpp"

namespace cuguard {
namespace {

// A context synchronize invalidates every capture, and the driver crashes on ending an invalid
// body and then its invalid parent. So in that position the call fails here, and the captures fail
// without the driver's knowing.
[[gnu::noinline]] bool cancel_nested_captures(const Call& call) {
  auto* context = call.first<CUcontext>(Role::context);
  if (context == nullptr) context = driver::current_context();
  std::vector<CapturePtr> cancelled;
  {
    Tracker tracker;
    for (const CapturePtr& inner : tracker.captures->all()) {
      for (const CapturePtr& outer : tracker.captures->all()) {
        if (inner->context == context && is_nested_in(inner->graph.alive(), outer->graph.alive())) {
          cancelled.insert(cancelled.end(), {outer, inner});
        }
      }
    }
  }
  if (cancelled.empty()) return false;
  const Culprit culprit = capture::as_culprit(call, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  for (const CapturePtr& capture : cancelled) {
    {
      const Locked<Captures> captures;
      capture->cancelled = true;
      attention::set(attention::capture_failed_unseen_by_driver, true);
      if (capture->culprit.evidence == Culprit::Evidence::none) capture->culprit = culprit;
    }
    capture::report_invalidation(*capture, {});
  }
  return true;
}

bool is_member(StreamKey key) { return Locked<Captures>()->member(key).first != nullptr; }

[[gnu::noinline]] bool has_failed_unseen_by_driver(StreamKey key) {
  const Locked<Captures> captures;
  const Capture* capture = captures->member(key).first;
  return capture != nullptr && (capture->cancelled || capture->withheld);
}

// A stream that is no member of a capture becomes one by waiting for an event recorded in it.
[[gnu::noinline]] CUresult wait_or_fork(Call& call, absl::FunctionRef<CUresult()> proceed) {
  CUstream stream = call.stream();
  auto* event = call.first<CUevent>(Role::event);
  if (is_member(key_of(stream)) || !Locked<Captures>()->was_recorded_in_capture(event))
    return proceed();
  Member member = capture::new_member(stream);
  const CUresult result = proceed();
  if (result != CUDA_SUCCESS || driver::capture_status(stream) == CU_STREAM_CAPTURE_STATUS_NONE) {
    capture::discard(member);
    return result;
  }
  member.number = facts_of(stream).number;
  member.forked = call.site();
  Locked<Captures>()->fork(event, std::move(member));
  return result;
}

// Returns whether doing the same again would add nothing. Only a fork can be left unjoined, so only
// a fork's operations are counted.
[[gnu::noinline]] bool note_new_work(Call& call, StreamKey key, CUfunction kernel) {
  const CallSite& now = call.site();
  const Locked<Captures> captures;
  const auto [capture, member] = captures->member(key);
  if (member == nullptr) return true;
  if (kernel != nullptr) capture->kernels.push_back(kernel);
  if (member == capture->members.data()) return true;
  capture->order.add_operation(capture->index_of(*member));
  member->last_operation = now;
  member->last_call = call.entry.name;
  return false;
}

// Takes no lock for a kernel that this thread has lately put in this stream.
void note_work(Call& call, StreamKey key) {
  static constinit thread_local std::array<std::uint64_t, 16> noted{};
  auto* kernel = call.first<CUfunction>(Role::function);
  WordHash work;
  work.add(key, reinterpret_cast<std::uintptr_t>(kernel));
  work.add(Captures::era.load(std::memory_order_relaxed), 0);
  std::uint64_t& slot = noted[work.value() % noted.size()];
  if (slot != work.value() && note_new_work(call, key, kernel)) slot = work.value();
}

void note_operation(Call& call, StreamKey key) {
  auto* event = call.first<CUevent>(Role::event);
  if (call.entry.effect == Effect::record_event) {
    Locked<Captures>()->record_event(event, key);
  } else if (call.entry.effect == Effect::wait_event) {
    Locked<Captures>()->wait_for_event(event, key);
  } else {
    note_work(call, key);
  }
}

[[gnu::cold, gnu::noinline]] void note_failure(Call& call, CUresult result,
                                               const std::vector<CapturePtr>& suspects) {
  capture::blame(call, result, suspects);
  // The host may not live to end the capture.
  CapturePtr own;
  {
    const Locked<Captures> captures;
    own = captures->share(captures->member(key_of(call.stream())).first);
  }
  if (own != nullptr) capture::report_invalidation(*own, {});
}

// Whether the call can invalidate a capture only by failing. That is most calls, and around these
// the driver need not be asked for each capture's status.
bool is_harmless_on_success(Call& call) {
  const Effect effect = call.entry.effect;
  if (!takes_place_in_stream(effect)) {
    return effect == Effect::benign || effect == Effect::end_capture ||
           (effect == Effect::destroy && call.entry.parameters.has(Role::event));
  }
  return call.stream() != CU_STREAM_LEGACY && effect != Effect::blocking_transfer &&
         (effect != Effect::order || is_member(key_of(call.stream())));
}

}  // namespace

bool capture::is_capturing(CUstream stream) {
  if (const auto status = driver::capture_status(stream))
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  return is_member(key_of(stream));
}

CUresult capture::watch(Call& call, absl::FunctionRef<CUresult()> proceed) {
  const Effect effect = call.entry.effect;
  const bool in_stream = takes_place_in_stream(effect);
  const StreamKey key = key_of(call.stream());
  if (in_stream && attention::on(attention::capture_failed_unseen_by_driver) &&
      has_failed_unseen_by_driver(key)) {
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  }
  if (effect == Effect::sync_context && protecting() && cancel_nested_captures(call)) {
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  const bool harmless = is_harmless_on_success(call);
  std::vector<CapturePtr> suspects;
  if (!harmless) suspects = whole_captures(call);
  const CUresult result = effect == Effect::wait_event ? wait_or_fork(call, proceed) : proceed();
  if (result != CUDA_SUCCESS) {
    note_failure(call, result, harmless ? unblamed_captures() : suspects);
    return result;
  }
  if (in_stream) note_operation(call, key);
  if (!harmless) blame(call, result, suspects);
  return result;
}

}  // namespace cuguard
