#include "policy/capture_end.hpp"

#include "tests/unit/catch.hpp"

namespace cuguard {

TEST_CASE("a capture with no captured children is always the driver's to end") {
  CHECK(plan_capture_end({}) == CaptureEnd::forward);
  CHECK(plan_capture_end({.invalid = true}) == CaptureEnd::forward);
  CHECK(plan_capture_end({.abandoned = true}) == CaptureEnd::forward);
  CHECK(plan_capture_end({.unjoined = true}) == CaptureEnd::forward);
  CHECK(plan_capture_end({.wrong_thread = true}) == CaptureEnd::forward);
}

TEST_CASE("a sound capture ends as the host asks, however its graph is nested") {
  CHECK(plan_capture_end({.nested = true, .fragile = true}) == CaptureEnd::forward);
}

TEST_CASE("the driver never gets to free a fragile graph") {
  CHECK(plan_capture_end({.abandoned = true, .fragile = true}) == CaptureEnd::end_intact);
  CHECK(plan_capture_end({.unjoined = true, .fragile = true}) == CaptureEnd::end_intact);
  CHECK(plan_capture_end({.invalid = true, .fragile = true}) == CaptureEnd::withhold);
  CHECK(plan_capture_end({.wrong_thread = true, .fragile = true}) == CaptureEnd::withhold);
}

TEST_CASE("an abandoned or cancelled child is kept for its parent to free") {
  CHECK(plan_capture_end({.abandoned = true, .nested = true}) == CaptureEnd::end_intact);
  CHECK(plan_capture_end({.cancelled = true, .nested = true}) == CaptureEnd::end_intact);
}

}  // namespace cuguard
