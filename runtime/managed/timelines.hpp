// Which streams hold the GPU, by the rules of a limited device. Being busy is logical: work counts
// from its launch until the host has proof that it is done, however long ago it really finished.
// This class takes no lock and never calls the driver.
#pragma once

#include <absl/container/btree_set.h>
#include <deque>
#include <map>
#include <unordered_map>

#include "runtime/calls/call.hpp"
#include "runtime/managed/clock.hpp"

namespace cuguard::managed {

struct Launch {
  const char* call = "";
  CUfunction kernel = nullptr;
  Moment moment;
};

// One stream's operations, numbered from 1.
struct Timeline {
  // Consecutive device work that waits for the same host functions.
  struct Batch {
    std::uint64_t last;
    std::uint64_t order;  // among all streams' work
    Clock after;          // empty if no host function was pending
    Launch launch;
  };

  TimelineId id = 0;
  CUstream stream = nullptr;
  std::uint32_t number = 0;
  CUcontext context = nullptr;
  ContextState device;
  bool blocking = true;
  Moment destroyed;

  std::uint64_t issued = 0;
  std::uint64_t proven = 0;
  Clock after;  // what its next operation follows, in other streams
  Moment last_operation;
  std::deque<Batch> batches;  // unproven
  bool may_extend_batch = false;
  absl::btree_set<std::uint64_t> host_functions;  // not finished

  // For healing: an event that was recorded after that operation.
  CUevent tail = nullptr;
  std::uint64_t tail_number = 0;

  bool has_attached_memory = false;
  bool recently_used = true;

  bool is_legacy() const { return stream == CU_STREAM_LEGACY; }
};

class Timelines {
 public:
  // The legacy and per-thread streams exist once in each context; `context` is null for others.
  Timeline* find(StreamKey key, CUcontext context);
  Timeline* find(TimelineId id);
  Timeline& add(StreamKey key, CUcontext context);
  void stream_destroyed(StreamKey key, const Moment& moment);
  void context_ended(CUcontext context);

  // Each returns the operation's number.
  std::uint64_t add_operation(Timeline& timeline, const Moment& moment);
  std::uint64_t add_device_work(Timeline& timeline, const Launch& launch);
  std::uint64_t add_host_function(Timeline& timeline, const Moment& moment);
  void finish_host_function(TimelineId id, std::uint64_t number);

  // Makes the stream's next operation follow the legacy stream, or the other way round.
  void take_place(Timeline& timeline);
  void follow(Timeline& timeline, const Clock& clock);
  void make_context_follow(CUcontext context, const ContextState& device, const Clock& clock);

  // Everything that is done when the stream, or the context, is.
  Clock end_of(Timeline& timeline);
  Clock end_of(CUcontext context, const ContextState& device);
  void prove(const Clock& clock);
  void prove(TimelineId id, std::uint64_t count);
  bool is_proven(const Clock& clock);

  // Work behind a host function that has not finished does not hold the GPU yet.
  bool is_active(const Timeline& timeline);
  // Some stream that holds the GPU, and the one of them that launched last.
  Timeline* any_active();
  Timeline* latest_active();
  const absl::btree_set<Timeline*>& unproven() const { return unproven_; }

  std::uint64_t operations() const { return operations_; }

  // Whether the set of active streams may have changed since this was last called.
  bool take_change() { return std::exchange(changed_, false); }
  // Events of timelines that have gone; the caller destroys them.
  std::multimap<CUcontext, CUevent> take_spare_events() { return std::exchange(spare_events_, {}); }

 private:
  // Also drops what no longer matters from `into`.
  void merge(Clock& into, const Clock& from);
  void remove(Timeline& timeline);
  void remove_idle_per_thread_streams();
  // Makes the last batch one that this operation can join.
  void prepare_batch(Timeline& timeline, std::uint64_t number);
  // Everything before the ends of the streams that `covers` selects.
  Clock end_of_all(absl::FunctionRef<bool(const Timeline&)> covers);

  std::unordered_map<TimelineId, Timeline> all_;
  std::map<std::pair<StreamKey, CUcontext>, Timeline*> by_stream_;
  absl::btree_set<Timeline*> unproven_;
  absl::btree_set<Timeline*> waiting_;     // whose `after` is not empty
  absl::btree_set<TimelineId> destroyed_;  // with work still unproven
  std::map<CUcontext, std::pair<ContextState, Clock>> context_waits_;
  std::multimap<CUcontext, CUevent> spare_events_;
  TimelineId last_id_ = 0;
  std::size_t size_for_next_sweep_ = 64;
  std::uint64_t operations_ = 0;
  std::size_t pending_host_functions_ = 0;
  bool changed_ = false;
};

}  // namespace cuguard::managed
