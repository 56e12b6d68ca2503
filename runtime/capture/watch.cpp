#include "runtime/capture/watch.hpp"

#include "runtime/attention.hpp"
#include "runtime/calls/contexts.hpp"
#include "runtime/calls/dead_handles.hpp"
#include "runtime/capture/blame.hpp"
#include "runtime/capture/opening.hpp"
#include "runtime/driver.hpp"
#include "runtime/tracker.hpp"
#include "runtime/word_hash.hpp"

namespace cuguard {
namespace {

// A context synchronize invalidates every capture, and the driver crashes on ending an invalid
// body and then its invalid parent. So in that position the call fails here, and the captures fail
// without the driver's knowing.
bool cancel_nested_captures(const Call& call) {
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

// `stream` is no member of a capture, and is about to become one by waiting for an event.
CUresult fork(Call& call, CUstream stream, absl::FunctionRef<CUresult()> proceed) {
  Member member = capture::new_member(stream);
  const CUresult result = proceed();
  if (result != CUDA_SUCCESS || driver::capture_status(stream) == CU_STREAM_CAPTURE_STATUS_NONE) {
    capture::discard(member);
    return result;
  }
  member.number = facts_of(stream).number;
  member.forked = call.moment();
  Locked<Captures>()->fork(call.first<CUevent>(Role::event), std::move(member));
  return result;
}

// Returns whether doing the same again would add nothing. Only a fork can be left unjoined, so only
// a fork's operations are counted.
[[gnu::noinline]] bool note_new_work(Call& call, StreamKey key, CUfunction kernel) {
  const Moment& now = call.moment();
  const Locked<Captures> captures;
  const auto [capture, member] = captures->member(key);
  if (member == nullptr) return true;
  if (kernel != nullptr) capture->kernels.push_back(kernel);
  if (member == capture->members.data()) return true;
  capture->add_operation(*member);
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

void note_failure(Call& call, CUresult result, const std::vector<CapturePtr>& suspects) {
  capture::blame(call, result, suspects);
  // The host may not live to end the capture.
  CapturePtr own;
  {
    const Locked<Captures> captures;
    own = captures->share(captures->member(key_of(call.stream())).first);
  }
  if (own != nullptr) capture::report_invalidation(*own, {});
}

[[gnu::cold, gnu::noinline]] void note_failure(Call& call, CUresult result) {
  note_failure(call, result, capture::unblamed_captures());
}

// For a call that may fork, or may invalidate a capture although it succeeds.
[[gnu::noinline]] CUresult watch_closely(Call& call, absl::FunctionRef<CUresult()> proceed) {
  const Effect effect = call.entry.effect;
  const bool in_stream = takes_place_in_stream(effect);
  CUstream stream = call.stream();
  const StreamKey key = key_of(stream);
  bool is_member = false;
  bool will_fork = false;
  if (in_stream) {
    const Locked<Captures> captures;
    const Capture* capture = captures->member(key).first;
    is_member = capture != nullptr;
    if (is_member && (capture->cancelled || capture->withheld)) {
      return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    }
    will_fork = !is_member && effect == Effect::wait_event &&
                captures->was_recorded_in_capture(call.first<CUevent>(Role::event));
  }
  if (effect == Effect::sync_context && protecting() && cancel_nested_captures(call)) {
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }

  const bool harmless_on_success = in_stream && stream != CU_STREAM_LEGACY &&
                                   effect != Effect::blocking_transfer &&
                                   (is_member || effect != Effect::order);
  std::vector<CapturePtr> suspects;
  if (!harmless_on_success) suspects = capture::whole_captures(call);
  const CUresult result = will_fork ? fork(call, stream, proceed) : proceed();
  if (result != CUDA_SUCCESS) {
    harmless_on_success ? note_failure(call, result) : note_failure(call, result, suspects);
    return result;
  }
  if (in_stream) note_operation(call, key);
  capture::blame(call, result, suspects);
  return result;
}

}  // namespace

bool capture::is_capturing(CUstream stream) {
  if (const auto status = driver::capture_status(stream))
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  return Locked<Captures>()->member(key_of(stream)).first != nullptr;
}

CUresult capture::watch(Call& call, absl::FunctionRef<CUresult()> proceed) {
  // Work on an ordinary stream is most of what is called, and harms a capture only by failing.
  const Effect effect = call.entry.effect;
  CUstream stream = call.stream();
  const bool is_ordinary_work = effect >= Effect::enqueue && effect <= Effect::host_function &&
                                stream != CU_STREAM_LEGACY &&
                                !attention::on(attention::capture_failed_unseen_by_driver);
  const bool is_benign = effect == Effect::benign || effect == Effect::end_capture ||
                         (effect == Effect::destroy && call.entry.parameters.has(Role::event));
  if (!is_ordinary_work && !is_benign) return watch_closely(call, proceed);
  const CUresult result = proceed();
  if (result != CUDA_SUCCESS) {
    note_failure(call, result);
  } else if (is_ordinary_work) {
    note_work(call, key_of(stream));
  }
  return result;
}

}  // namespace cuguard
