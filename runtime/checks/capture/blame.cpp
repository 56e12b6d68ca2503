#include "runtime/checks/capture/blame.hpp"

#include <fmt/core.h>

#include "runtime/driver/own_calls.hpp"
#include "runtime/report/report.hpp"

namespace cuguard::capture {
namespace {

using Evidence = Culprit::Evidence;

bool is_capture_error(CUresult result) {
  return result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
         result <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
}

// Nothing if this thread cannot ask: the origin is on its way out, or is another thread's
// per-thread stream.
std::optional<bool> is_invalid(Capture& capture) {
  {
    const Locked<Captures> captures;
    if (capture.closing || !capture.is_reachable()) return std::nullopt;
    ++capture.pollers;
  }
  const auto status = driver::capture_status(capture.origin);
  const Locked<Captures> captures;
  --capture.pollers;
  if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE) capture.unhooked_failure = {};
  return status == CU_STREAM_CAPTURE_STATUS_INVALIDATED;
}

Culprit unseen_culprit(const Call& call) {
  return {Evidence::not_seen,
          fmt::format("a call that cuguard does not intercept, before {}", call.entry.name),
          CallSite::now()};
}

}  // namespace

void accuse(Capture& capture, Culprit culprit) {
  const Locked<Captures> captures;
  if (capture.unhooked_failure.evidence != Evidence::none) culprit = capture.unhooked_failure;
  if (culprit.evidence > capture.culprit.evidence) capture.culprit = std::move(culprit);
}

std::vector<CapturePtr> unblamed_captures() {
  const Locked<Captures> open;
  std::vector<CapturePtr> captures = open->all();
  std::erase_if(captures, [](const CapturePtr& capture) {
    return capture->culprit.evidence != Evidence::none;
  });
  return captures;
}

std::vector<CapturePtr> whole_captures(const Call& call) {
  std::vector<CapturePtr> captures = unblamed_captures();
  std::erase_if(captures, [&](const CapturePtr& capture) {
    if (!is_invalid(*capture).value_or(false)) return false;
    accuse(*capture, unseen_culprit(call));
    return true;
  });
  return captures;
}

Culprit as_culprit(const Call& call, CUresult result) {
  if (result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) return unseen_culprit(call);
  if (result == CUDA_SUCCESS) {
    return {Evidence::succeeded, fmt::format("{}, which itself succeeded", call.entry.name),
            CallSite::now()};
  }
  return {Evidence::failed,
          fmt::format("{}, which failed with {}", call.entry.name, driver::error_name(result)),
          CallSite::now()};
}

void blame(const Call& call, CUresult result, const std::vector<CapturePtr>& suspects) {
  for (const CapturePtr& capture : suspects) {
    const std::optional<bool> invalid = is_invalid(*capture);
    if (invalid.value_or(false)) {
      const Culprit culprit = as_culprit(call, result);
      accuse(*capture, culprit);
      // Short of a failure, a call still running on another thread may yet prove the better
      // culprit.
      if (culprit.evidence == Evidence::failed) report_invalidation(*capture, {});
    } else if (!invalid && is_capture_error(result)) {
      const Culprit culprit = as_culprit(call, result);
      const Locked<Captures> captures;
      if (capture->unhooked_failure.evidence == Evidence::none) capture->unhooked_failure = culprit;
    }
  }
}

void report_invalidation(Capture& capture, const CallSite& ended) {
  Finding finding{Check::capture_invalidated, "", "the capture fails, as it would without cuguard"};
  {
    const Locked<Captures> captures;
    const Culprit& culprit = capture.culprit;
    if (culprit.evidence == Evidence::none || std::exchange(capture.reported, true)) return;
    finding.message = fmt::format("{} was invalidated by {}", capture.name(), culprit.description);
    if (culprit.site.tid != capture.began.tid) finding.message += ", on another thread";
    if (capture.cancelled) finding.action = "the capture fails, without the driver's crash";
    finding.stacks = {
        {culprit.evidence == Evidence::not_seen ? "noticed" : "invalidated", culprit.site},
        {"began", capture.began},
        {"ended", ended}};
  }
  report(finding);
}

void note_logged_failure(const LoggedFailure& failure) {
  if (!slow_path::is_on(slow_path::capturing) || Call::in_driver() != nullptr) return;
  if (!is_capture_error(failure.error) || failure.error == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
    return;
  const Culprit culprit{Evidence::failed,
                        fmt::format("{}, which failed with {}", failure.call, failure.error_name),
                        CallSite::now()};
  const Locked<Captures> captures;
  for (const CapturePtr& capture : captures->all()) {
    if (capture->unhooked_failure.evidence == Evidence::none) capture->unhooked_failure = culprit;
  }
}

}  // namespace cuguard::capture
