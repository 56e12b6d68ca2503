// Runs the work of streams in order. A step that nothing holds up runs inside the call that submits
// it. The others are retried after each host function, and by a polling thread while one waits on
// memory. A queue outlives its stream until its work is done.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include "call.hpp"
#include "limited.hpp"

namespace fake {

// Returns false to be tried again later.
using Step = std::function<bool()>;

struct Queue : std::enable_shared_from_this<Queue> {
  Queue(Context& owner, bool joins_legacy) : context(owner), blocking(joins_legacy) {}

  template <class Attempt>
  void submit(Attempt attempt) {
    if (!steps.empty() || !attempt()) hold(std::move(attempt));
  }
  void hold(Step step);

  const QueueId id = next_id();
  Context& context;
  const bool blocking;
  std::list<Step> steps;
  std::uint64_t steps_done = 0;
  History history;
};

// A place in one or more queues, as an event records it.
struct Point {
  struct Mark {
    std::shared_ptr<Queue> queue;
    std::uint64_t steps;
  };

  void include_end_of(Queue& queue);
  bool reached() const;

  std::vector<Mark> marks;
  History history;
};

// The end of the queue. For the legacy stream, also that of its context's blocking streams.
Point end_of(Queue& queue);
Point end_of(Context& context);

void wait_in_queue(Queue& queue, const Point& point);
// For all later work of the context and of its green contexts, in streams not yet made too.
void wait_in_context(Context& context, const Point& point);
// Orders what comes next in the queue as the legacy stream and wait_in_context demand.
void follow_legacy_rules(Queue& queue);
void count_as_device_work(Queue& queue);
void submit_host_function(Queue& queue, std::function<void(CUresult)> function);

// When the point has been reached, both prove its history and throw the context's fault.
void synchronize(const Point& point, const Context& context);
void query(const Point& point, const Context& context);

// For calls that wait for the context without promising to, which proves nothing.
void wait_without_proof(Context& context);

// The same for calls that succeed after a fault.
void wait_until_idle(Context& context);
// Waits for a kernel or graph launch if CUDA_LAUNCH_BLOCKING asks for that.
void block_if_asked(Queue& queue);
// For a step that waits on memory: has it tried again shortly.
void poll_soon();

// Destructors share a device's one callback thread with its host functions. The job holds the lock.
void run_on_callback_thread(CUdevice device, std::function<void()> job);
// Waits for the context's work and its device's callbacks, whether or not it has faulted.
void drain(Context& context);

}  // namespace fake
