// The captures in progress. Read and written through a Locked<Captures>.
#pragma once

#include <absl/container/inlined_vector.h>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/calls/call.hpp"

namespace cuguard {

// For each fork of a capture, how many of its operations come before some point.
using Progress = absl::InlinedVector<std::uint32_t, 4>;

// A stream that takes part in a capture.
struct Member {
  StreamKey key = 0;
  CUstream stream = nullptr;
  std::uint32_t number = 0;
  Moment forked;
  Moment last_operation;
  const char* last_call = "";
  Progress progress;
  CUevent earlier_work = nullptr;  // see mark_earlier_work

  std::string name() const;
};

// The call that invalidated a capture. Better evidence replaces worse.
struct Culprit {
  enum class Evidence { none, not_seen, succeeded, failed };

  Evidence evidence = Evidence::none;
  std::string description;
  Moment moment;
};

struct RecaptureCallback {
  CUgraphRecaptureCallback function;
  void* data;
};

struct Capture {
  CUstream origin = nullptr;
  CUstreamCaptureMode mode{};
  CUcontext context = nullptr;
  Ref graph;
  Moment began;
  absl::InlinedVector<Member, 2> members;      // the origin first
  absl::InlinedVector<CUfunction, 4> kernels;  // with repeats
  std::unique_ptr<RecaptureCallback> on_mismatch;

  Culprit culprit;
  Culprit unhooked_failure;  // from the driver's log, since the capture was last seen whole
  bool reported = false;
  // Failed for the host, although the driver was kept from knowing.
  bool cancelled = false;
  // Over for the host, although the driver could not be told without crashing.
  bool withheld = false;
  bool reported_endless = false;
  bool origin_destroyed = false;  // while withheld
  // The origin is being ended or destroyed, so no more pollers may ask about it.
  bool closing = false;
  int pollers = 0;

  // "the capture on stream #7"
  std::string name() const;
  void add_operation(Member& fork);
  std::vector<const Member*> unjoined_forks() const;
};

using CapturePtr = std::shared_ptr<Capture>;

class Captures {
 public:
  // Changes whenever a stream becomes a member. Read without the lock.
  static inline constinit std::atomic<std::uint64_t> era{0};

  const std::vector<CapturePtr>& all() const { return all_; }
  std::pair<Capture*, Member*> member(StreamKey key);
  CapturePtr share(const Capture* capture) const;

  void begin(CapturePtr capture);
  void end(const Capture& capture);
  // The stream is gone, but its operations still have to be joined.
  void leave(StreamKey key);

  void record_event(CUevent event, StreamKey key);
  bool was_recorded_in_capture(CUevent event) const { return events_.contains(event); }
  // A stream becomes a member through an event that was recorded in a capture.
  void fork(CUevent event, Member stream);
  void wait_for_event(CUevent event, StreamKey key);

 private:
  struct Place {
    StreamKey key;
    Capture* capture;
    std::size_t index;
  };
  struct RecordedEvent {
    Capture* capture;
    Progress progress;
  };

  std::vector<Place>::iterator place_of(StreamKey key);
  void admit_newest_member(Capture& capture);

  std::vector<CapturePtr> all_;
  std::vector<Place> members_;  // in order of key
  std::unordered_map<CUevent, RecordedEvent> events_;
};

// Whether `graph` lies below `ancestor`.
bool is_nested_in(const Record* graph, const Record* ancestor);

}  // namespace cuguard
