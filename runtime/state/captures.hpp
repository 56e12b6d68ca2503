// The captures in progress. Read and written through a Locked<Captures>.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/inlined_vector.h>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/driver/steps.hpp"
#include "runtime/state/order/fork_join.hpp"
#include "runtime/state/registry/registry.hpp"

namespace cuguard {

// A stream that takes part in a capture.
struct Member {
  StreamKey key = 0;
  CUstream stream = nullptr;
  std::uint32_t number = 0;
  CallSite forked;
  CallSite last_operation;
  const char* last_call = "";

  std::string name() const;
};

// The call that invalidated a capture. Better evidence replaces worse.
struct Culprit {
  enum class Evidence { none, not_seen, succeeded, failed };

  Evidence evidence = Evidence::none;
  std::string description;
  CallSite site;
};

struct Capture {
  // Set before the capture is shared, so these and the next two functions need no lock.
  CUstream origin = nullptr;
  StreamKey origin_key = 0;
  std::uint32_t origin_number = 0;
  CUstreamCaptureMode mode{};
  CUcontext context = nullptr;
  Ref graph;
  CallSite began;
  // "the capture on stream #7"
  std::string name() const;
  // False if the origin is another thread's per-thread stream.
  bool is_reachable() const { return origin_key == key_of(origin); }

  // All the rest needs the lock of Captures.
  absl::InlinedVector<Member, 2> members;      // the origin first
  absl::InlinedVector<CUfunction, 4> kernels;  // with repeats
  std::vector<CUevent> events;                 // recorded in it
  ForkJoin order;                              // numbers its streams as `members` does
  // What the driver holds for a callback, for as long as the capture lasts.
  std::unique_ptr<void, void (*)(void*)> callback_data{nullptr, nullptr};

  Culprit culprit;
  Culprit unhooked_failure;  // from the driver's log, since the capture was last seen whole
  bool reported = false;
  // Failed for the host, although the driver was kept from knowing.
  bool cancelled = false;
  // The host has ended it, but it stays open in the driver, where ending it now would crash.
  bool withheld = false;
  bool reported_endless = false;
  bool ending_late = false;       // withheld, and a thread is now ending it in the driver
  bool origin_destroyed = false;  // while withheld
  // The origin is being ended or destroyed, so no new cuStreamIsCapturing may name it.
  bool closing = false;
  int pollers = 0;  // cuguard's own calls of cuStreamIsCapturing that are in progress

  std::size_t index_of(const Member& member) const { return &member - members.data(); }
};

using CapturePtr = std::shared_ptr<Capture>;

class Captures {
 public:
  // How often streams have joined or left a capture. Read without the lock.
  static inline constinit std::atomic<std::uint64_t> membership_changes{0};
  // Whether an open capture may have a fork. Read without the lock.
  static inline constinit std::atomic<bool> has_forks{false};

  const std::vector<CapturePtr>& all() const { return all_; }
  std::pair<Capture*, Member*> member(StreamKey key);
  CapturePtr share(const Capture* capture) const;

  void begin(CapturePtr capture);
  void end(const Capture& capture);
  // A fork is being destroyed. Its operations still have to be joined.
  void leave(StreamKey key);

  void record_event(CUevent event, StreamKey key);
  // A stream becomes a member through an event that was recorded in a capture.
  bool would_fork(CUevent event, StreamKey key) const {
    return events_.contains(event) && !members_.contains(key);
  }
  void fork(CUevent event, const Member& stream);
  void wait_for_event(CUevent event, StreamKey key);

 private:
  struct Place {
    Capture* capture;
    std::size_t index;
  };
  struct RecordedEvent {
    Capture* capture;
    ForkJoin::Point point;
  };

  void admit_newest_member(Capture& capture);
  static void count_change();

  std::vector<CapturePtr> all_;
  absl::btree_map<StreamKey, Place> members_;
  std::unordered_map<CUevent, RecordedEvent> events_;
};

// Both locks, in the order in which they must be taken.
struct CapturesAndRecords {
  Locked<Captures> captures;
  Registry registry;
};

// Whether `graph` lies below `ancestor`.
bool is_nested_in(const Record* graph, const Record* ancestor);

// Takes no lock for a member that this thread has lately asked about.
bool is_member_of_capture(CUstream stream);
// By the driver's word, or by our own records if it gives none.
bool is_capturing(CUstream stream);
// The same, but the driver is asked only while a capture is known to be open.
inline bool is_captured(CUstream stream) {
  return slow_path::is_on(slow_path::capturing) && is_capturing(stream);
}

// Follows how captures begin, fork and fill. The capture check, which may overrule the driver on
// that, is what ends them.
void track_captures(const Steps& steps);

}  // namespace cuguard
