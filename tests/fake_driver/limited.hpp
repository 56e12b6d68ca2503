// Which managed memory the host may touch, when some device lacks concurrent managed access.
// Being busy is logical: work counts from its launch until something proves it done, however early
// it really ran. Memory that the host may not touch is protected, so that touching it faults.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

namespace fake {

using QueueId = std::uint64_t;

// Work that is ordered behind a host function does not count until that function has returned.
struct Gate {
  std::uint64_t tick;
  bool passed = false;
};

// All that comes before some point in a stream, as the latest tick of each queue concerned.
// It stays empty unless a device is limited.
struct History {
  std::map<QueueId, std::uint64_t> work;
  std::map<QueueId, std::shared_ptr<Gate>> gates;

  void include(const History& other);
};

namespace limited {

// Both extend the queue's history.
void add_work(QueueId queue, History& history);
std::shared_ptr<Gate> add_gate(QueueId queue, History& history);

void pass(Gate& gate);
void prove(const History& history);

void add_memory(void* pages, std::size_t size, unsigned attach_flag);
void remove_memory(void* pages);

// These take effect once the history is proved.
void attach(void* pages, unsigned attach_flag, QueueId queue, const History& after);
void revert_attachments(QueueId queue, const History& after);

}  // namespace limited
}  // namespace fake
