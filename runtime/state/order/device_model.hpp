// Which managed memory the host may touch. One model serves explaining, emulating and healing.
// Use it through Locked<DeviceModel>; that lock is never held across a driver call.
#pragma once

#include <map>
#include <unordered_set>

#include "runtime/base/locked.hpp"
#include "runtime/state/order/address_ranges.hpp"
#include "runtime/state/order/timelines.hpp"

namespace cuguard {

struct Attachment {
  CUmemAttach_flags scope = CU_MEM_ATTACH_GLOBAL;
  StreamId stream = 0;  // for a single stream
};

struct Allocation {
  std::uint64_t serial = 0;  // never reused, unlike the address
  std::uintptr_t begin = 0;
  std::size_t size = 0;
  std::size_t mapped_size = 0;  // whole pages; 0 for real managed memory
  CUcontext context = nullptr;
  CallSite allocated;
  CUmemAttach_flags initial_scope = CU_MEM_ATTACH_GLOBAL;
  Attachment attachment;
  // Attaching is stream-ordered: each waits for the work before it.
  std::vector<std::pair<Clock, Attachment>> coming_attachments;
  AddressRanges::Range* published = nullptr;

  bool closed = false;
  int holds = 0;  // what needs the pages open: driver calls in progress, and healing
  bool read_mostly = false;
  bool prefers_host = false;
  bool accessed_by_host = false;

  bool emulated() const { return mapped_size != 0; }
  std::uintptr_t end() const { return begin + (emulated() ? mapped_size : size); }
};

// An event that an executable graph records or waits for.
struct EventNode {
  CUgraphNode node;
  CUevent event;
  bool records;
  bool ends_graph;  // nothing follows it, so it proves the whole launch
};

// What the order needs to know of an executable graph.
struct GraphContents {
  std::vector<EventNode> event_nodes;
  bool copies = false;
  bool waits_blindly = false;  // for a value or a semaphore
};

class DeviceModel {
 public:
  Timelines timelines;
  std::unordered_map<CUevent, Clock> events;
  // Those that another process, or a stream that is unknown, may record.
  std::unordered_set<CUevent> foreign_events;
  std::unordered_map<CUgraphExec, GraphContents> graphs;

  const Clock& clock_of(CUevent event) const;
  void wait_for(Timeline& timeline, CUevent event);
  // Needs no lock.
  static bool has_had_allocations() { return existing_process_state<AddressRanges>() != nullptr; }

  void add(const Allocation& allocation);
  Allocation* find(std::uintptr_t address);
  // Also unmaps emulated pages.
  void remove(Allocation& allocation);
  // With its streams and its memory.
  void remove_context(CUcontext context);
  void attach(Allocation& allocation, Timeline& timeline, CUmemAttach_flags scope);

  // A stream whose work shuts the host out of this allocation, or null if it is open.
  Timeline* holder_of(Allocation& allocation);

  // Brings the emulated pages in line with the model. It makes no system call if they are.
  void update_pages() {
    if (timelines.take_change() && emulated_allocations_ != 0) update_every_page();
  }
  void update_pages_of(Allocation& allocation);
  // While there are more holds than releases, no page is closed.
  void hold_everything_open(int step);

 private:
  void update_every_page();
  void settle_attachment(Allocation& allocation);
  Timeline* holder_under(const Attachment& attachment, Timeline* any_active);
  Timeline* holder_of(const Allocation& allocation, Timeline* any_active);
  bool must_close(Allocation& allocation, Timeline* any_active);

  std::map<std::uintptr_t, Allocation> allocations_;
  Clock nothing_;
  std::size_t emulated_allocations_ = 0;
  std::uint64_t last_serial_ = 0;
  int holds_on_everything_ = 0;
};

// Locks the model, and updates the pages before unlocking.
class ChangingModel : public Locked<DeviceModel> {
 public:
  ChangingModel() = default;
  ~ChangingModel() { (*this)->update_pages(); }
  ChangingModel(const ChangingModel&) = delete;
  ChangingModel& operator=(const ChangingModel&) = delete;
};

// While it lives, no emulated page is closed.
struct EverythingOpen {
  EverythingOpen() { ChangingModel()->hold_everything_open(1); }
  ~EverythingOpen() { ChangingModel()->hold_everything_open(-1); }
  EverythingOpen(const EverythingOpen&) = delete;
  EverythingOpen& operator=(const EverythingOpen&) = delete;
};

}  // namespace cuguard
