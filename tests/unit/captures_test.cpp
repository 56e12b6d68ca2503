#include "runtime/state/captures.hpp"

#include "tests/unit/catch.hpp"

namespace cuguard {
namespace {

CUevent event(std::uintptr_t number) { return reinterpret_cast<CUevent>(number * 64); }

struct OpenCaptures {
  Captures captures;

  ~OpenCaptures() {
    while (!captures.all().empty()) captures.end(*CapturePtr(captures.all().back()));
  }

  CapturePtr begin_on(StreamKey origin) {
    auto capture = std::make_shared<Capture>();
    capture->origin_key = origin;
    capture->members.push_back({.key = origin});
    captures.begin(capture);
    return capture;
  }

  // As cuEventRecord on one stream, and cuStreamWaitEvent on another.
  void make_wait(StreamKey waiter, StreamKey recorder) {
    captures.record_event(event(1), recorder);
    captures.fork(event(1), {.key = waiter});
    captures.wait_for_event(event(1), waiter);
  }

  void add_work(StreamKey key) {
    const auto [capture, member] = captures.member(key);
    capture->order.add_operation(capture->index_of(*member));
  }

  Capture* capture_of(StreamKey key) { return captures.member(key).first; }
};

}  // namespace

TEST_CASE_METHOD(OpenCaptures, "a stream joins a capture only through an event recorded in it") {
  const CapturePtr capture = begin_on(10);
  make_wait(30, 20);
  CHECK(capture_of(30) == nullptr);
  make_wait(20, 10);
  make_wait(30, 20);
  CHECK(capture_of(30) == capture.get());
  CHECK(capture->members.size() == 3);
}

TEST_CASE_METHOD(OpenCaptures, "an event recorded again outside the capture draws nobody in") {
  begin_on(10);
  captures.record_event(event(1), 10);
  CHECK(captures.would_fork(event(1), 30));
  captures.record_event(event(1), 20);
  CHECK_FALSE(captures.would_fork(event(1), 30));
}

TEST_CASE_METHOD(OpenCaptures, "a fork's work stays unjoined even once its stream is destroyed") {
  const CapturePtr capture = begin_on(10);
  for (const StreamKey fork : {20, 30}) {
    make_wait(fork, 10);
    add_work(fork);
  }
  make_wait(10, 20);
  captures.leave(30);
  CHECK(capture_of(30) == nullptr);
  CHECK(capture->order.unjoined() == std::vector<std::size_t>{2});
}

TEST_CASE_METHOD(OpenCaptures, "an origin stays a member until its capture ends") {
  const CapturePtr capture = begin_on(10);
  captures.leave(10);
  CHECK(capture_of(10) == capture.get());
  CHECK(slow_path::is_on(slow_path::capturing));
  captures.end(*capture);
  CHECK(capture_of(10) == nullptr);
  CHECK_FALSE(slow_path::is_on(slow_path::capturing));
}

TEST_CASE_METHOD(OpenCaptures, "ending a capture spares an address that another has taken over") {
  const CapturePtr older = begin_on(10);
  make_wait(20, 10);
  captures.leave(20);
  const CapturePtr newer = begin_on(20);
  captures.record_event(event(1), 20);
  captures.end(*older);
  CHECK(capture_of(20) == newer.get());
  CHECK(captures.would_fork(event(1), 30));
}

TEST_CASE_METHOD(OpenCaptures, "a new capture on a stream replaces one whose end was not seen") {
  begin_on(10);
  make_wait(20, 10);
  const CapturePtr newer = begin_on(10);
  CHECK(captures.all() == std::vector{newer});
  CHECK(capture_of(20) == nullptr);
}

}  // namespace cuguard
