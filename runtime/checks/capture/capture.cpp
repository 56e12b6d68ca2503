#include "runtime/checks/capture/capture.hpp"

#include "runtime/base/word_hash.hpp"
#include "runtime/checks/capture/blame.hpp"
#include "runtime/checks/capture/parts.hpp"
#include "runtime/state/announcements.hpp"

namespace cuguard::capture {
namespace {

// A context synchronize invalidates every capture, and the driver crashes on ending an invalid
// body and then its invalid parent. So in that position the call fails here, and the captures fail
// without the driver's knowing.
std::optional<CUresult> cancel_nested_captures(Call& call) {
  if (!takes_precautions()) return std::nullopt;
  CUcontext context = call.context();
  std::vector<CapturePtr> cancelled;
  {
    CapturesAndRecords locked;
    for (const CapturePtr& inner : locked.captures->all()) {
      for (const CapturePtr& outer : locked.captures->all()) {
        if (inner->context == context && is_nested_in(inner->graph.alive(), outer->graph.alive())) {
          cancelled.insert(cancelled.end(), {outer, inner});
        }
      }
    }
  }
  if (cancelled.empty()) return std::nullopt;
  const Culprit culprit = as_culprit(call, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  for (const CapturePtr& capture : cancelled) {
    {
      const Locked<Captures> captures;
      capture->cancelled = true;
      slow_path::set(slow_path::capture_failed_unseen_by_driver, true);
      if (capture->culprit.evidence == Culprit::Evidence::none) capture->culprit = culprit;
    }
    report_invalidation(*capture, {});
  }
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

std::optional<CUresult> fail_in_failed_capture(Call& call) {
  const Locked<Captures> captures;
  const Capture* capture = captures->member(key_of(call.stream())).first;
  const bool has_failed = capture != nullptr && (capture->cancelled || capture->withheld);
  return has_failed ? std::optional(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) : std::nullopt;
}

[[gnu::cold, gnu::noinline]] void note_failure(Call& call, CUresult result,
                                               const std::vector<CapturePtr>& suspects) {
  blame(call, result, suspects);
  // The host may not live to end the capture.
  CapturePtr own;
  {
    const Locked<Captures> captures;
    own = captures->share(captures->member(key_of(call.stream())).first);
  }
  if (own != nullptr) report_invalidation(*own, {});
}

// Whether the call can invalidate a capture only by failing. That is most calls, and around these
// the driver need not be asked for each capture's status.
bool is_harmless_on_success(Call& call) {
  const Effect effect = call.entry.effect;
  if (!takes_place_in_stream(effect)) {
    return effect == Effect::end_capture ||
           (effect == Effect::destroy && call.entry.parameters.has(Role::event));
  }
  return call.stream() != CU_STREAM_LEGACY && effect != Effect::blocking_transfer &&
         (effect != Effect::order || is_member_of_capture(call.stream()));
}

[[gnu::noinline]] CUresult poll_around(Call& call) {
  const std::vector<CapturePtr> suspects = whole_captures(call);
  const CUresult result = call.proceed();
  result == CUDA_SUCCESS ? blame(call, result, suspects) : note_failure(call, result, suspects);
  return result;
}

[[gnu::cold, gnu::noinline]] void note_unforeseen_failure(Call& call, CUresult result) {
  note_failure(call, result, unblamed_captures());
}

// These need no step: it is enough to hear that one has failed.
bool harms_only_by_failing(const EntryPoint& entry) {
  return entry.effect == Effect::benign || entry.effect == Effect::launch;
}

bool needs_watching(const EntryPoint& entry) {
  return !harms_only_by_failing(entry) && entry.effect != Effect::current_context;
}

void note_unwatched_failure(Call& call, CUresult result) {
  if (harms_only_by_failing(call.entry) && slow_path::is_on(slow_path::capturing)) {
    note_unforeseen_failure(call, result);
  }
}

CUresult watch_for_invalidation(Call& call) {
  if (!is_harmless_on_success(call)) return poll_around(call);
  const CUresult result = call.proceed();
  if (result != CUDA_SUCCESS) note_unforeseen_failure(call, result);
  return result;
}

}  // namespace

void attend(const Steps& steps) {
  driver_logged_failure.subscribe(note_logged_failure);
  steps.when(slow_path::capture_failed_unseen_by_driver)
      .before<fail_in_failed_capture>(
          [](const EntryPoint& entry) { return takes_place_in_stream(entry.effect); });
  steps.when(slow_path::capturing)
      .before<cancel_nested_captures>(with_effect<Effect::sync_context>);
  steps.when(slow_path::capturing).around<watch_for_invalidation>(needs_watching);
  call_failed.subscribe(note_unwatched_failure);
  attend_to_closing(steps);
  attend_to_cleanup(steps);
  attend_to_hierarchy(steps);
}

}  // namespace cuguard::capture
