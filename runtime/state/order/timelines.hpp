// Which streams hold the GPU, by the rules of a limited device. Being busy is logical: work counts
// from its launch until the host has proof that it is done, however long ago it really finished.
// This class takes no lock and never calls the driver.
#pragma once

#include <deque>
#include <map>

#include "runtime/driver/call.hpp"
#include "runtime/state/kernel_names.hpp"
#include "runtime/state/order/stream_order.hpp"

namespace cuguard {

struct Launch {
  const char* call = "";
  KernelName kernel = 0;
  CallSite site;
};

struct Timeline : OrderedStream {
  // Consecutive device work that waits for the same host functions.
  struct Batch {
    std::uint64_t last;
    std::uint64_t order;     // among all streams' work
    std::uint64_t revision;  // the stream's, at its last operation
    Clock after;             // empty if no host function was pending
    Launch launch;
  };

  CUstream stream = nullptr;
  StreamKey key = 0;
  std::uint32_t number = 0;
  bool on_limited_device = false;
  CallSite destroyed;
  // Its last operation that gives the GPU or a host function something to run.
  std::uint64_t last_work = 0;
  CallSite last_work_site;
  std::uint64_t last_host_function_begun = 0;
  unsigned borrowers = 0;  // threads that are recording an event in it, so it must not be destroyed
  std::deque<Batch> batches;  // unproven

  // For healing: an event that was recorded after that operation.
  CUevent tail = nullptr;
  std::uint64_t tail_number = 0;

  bool has_attached_memory = false;
  bool recently_used = true;
};

class Timelines : public StreamOrder {
 public:
  // The legacy and per-thread streams exist once in each context; `context` is null for others.
  Timeline* timeline_of(StreamKey key, CUcontext context) {
    if (last_found_ == nullptr || last_asked_ != std::pair(key, context)) look_up(key, context);
    return last_found_;
  }
  Timeline* timeline_of(StreamId id) const { return static_cast<Timeline*>(find(id)); }
  Timeline& add_timeline(StreamKey key, CUcontext context, std::unique_ptr<Timeline> timeline);
  void for_each_unproven(absl::FunctionRef<void(Timeline&)> visit) const;
  void stream_destroyed(StreamKey key, const CallSite& site);
  void context_ended(CUcontext context);

  // Makes the operation that was added last one that holds the GPU.
  void mark_as_device_work(Timeline& timeline, const Launch& launch);
  std::uint64_t launches() const { return launches_; }

  // Work behind a host function that has not finished does not hold the GPU yet.
  bool is_active(const Timeline& timeline) const;
  // Some stream that holds the GPU, and the one of them that launched last.
  Timeline* any_active() const;
  Timeline* latest_active() const;

  // Whether the set of active streams may have changed since take_change was last called.
  void note_change() { changed_ = true; }
  bool take_change() { return std::exchange(changed_, false); }
  // Events of timelines that have gone, by context; the caller destroys them.
  std::multimap<void*, CUevent> take_spare_events() { return std::exchange(spare_events_, {}); }

 private:
  void on_proof(OrderedStream& stream) override;
  void on_removal(OrderedStream& stream) override;
  void look_up(StreamKey key, CUcontext context);
  void remove_idle_per_thread_streams();
  // Makes the last batch one that the latest operation can join.
  void prepare_batch(Timeline& timeline);

  std::map<std::pair<StreamKey, CUcontext>, Timeline*> by_stream_;
  std::pair<StreamKey, CUcontext> last_asked_;
  Timeline* last_found_ = nullptr;
  absl::btree_set<StreamId> destroyed_;  // with work still unproven
  std::multimap<void*, CUevent> spare_events_;
  std::size_t size_for_next_sweep_ = 64;
  std::uint64_t launches_ = 0;
  bool changed_ = false;
};

}  // namespace cuguard
