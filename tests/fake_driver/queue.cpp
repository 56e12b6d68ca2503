#include "queue.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>

#include "context.hpp"
#include "settings.hpp"

namespace fake {
namespace {

constexpr std::chrono::microseconds poll_interval{100};

// A thread of the driver's. It runs its jobs in order, with the lock held, and never ends.
class Worker {
 public:
  void post(std::function<void()> job) {
    jobs_.push_back(std::move(job));
    if (!std::exchange(started_, true)) std::thread([this] { serve(); }).detach();
    posted_.notify_one();
  }
  bool idle() const { return jobs_.empty(); }

 private:
  void serve();

  std::list<std::function<void()>> jobs_;  // the first stays while it runs
  std::condition_variable posted_;
  bool started_ = false;
};

auto& held_queues = *new std::list<std::shared_ptr<Queue>>;
auto& progress = *new std::condition_variable;
auto& callback_threads = *new std::map<CUdevice, Worker>;
auto& polling_thread = *new Worker;
auto& context_waits = *new std::map<std::uint64_t, Point>;  // by the context's id
bool poll_posted = false;

void advance_queues() {
  for (bool moved = !held_queues.empty(); std::exchange(moved, false);) {
    for (const auto& queue : held_queues) {
      while (!queue->steps.empty() && queue->steps.front()()) {
        queue->steps.pop_front();
        ++queue->steps_done;
        moved = true;
      }
    }
    held_queues.remove_if([](const auto& queue) { return queue->steps.empty(); });
    if (moved) progress.notify_all();
  }
}

void Worker::serve() {
  const std::lock_guard held(driver_lock());
  for (;;) {
    while (jobs_.empty()) wait_on(posted_);
    jobs_.front()();
    jobs_.pop_front();
    advance_queues();
    progress.notify_all();
  }
}

void share_history(const Queue& queue) {
  Context& context = queue.context;
  context.history.include(queue.history);
  if (context.primary) context.primary->history.include(queue.history);
  if (queue.blocking) context.blocking_history.include(queue.history);
}

void wait_until_reached(const Point& point) {
  if (!point.reached()) advance_queues();
  while (!point.reached()) wait_on(progress);
  limited::prove(point.history);
}

}  // namespace

void Queue::hold(Step step) {
  if (steps.empty()) held_queues.push_back(shared_from_this());
  steps.push_back(std::move(step));
}

void Point::include_end_of(Queue& queue) {
  if (queue.steps.empty()) return;
  marks.push_back({queue.shared_from_this(), queue.steps_done + queue.steps.size()});
}

bool Point::reached() const {
  return std::ranges::all_of(marks,
                             [](auto& mark) { return mark.queue->steps_done >= mark.steps; });
}

Point end_of(Queue& queue) {
  Point point{.history = queue.history};
  point.include_end_of(queue);
  if (&queue != queue.context.legacy_queue.get()) return point;
  point.history.include(queue.context.blocking_history);
  for (const auto& other : held_queues) {
    if (other->blocking && &other->context == &queue.context) point.include_end_of(*other);
  }
  return point;
}

Point end_of(Context& context) {
  Point point{.history = context.history};
  for (const auto& queue : held_queues) {
    if (queue->context.is_part_of(context)) point.include_end_of(*queue);
  }
  return point;
}

void wait_in_queue(Queue& queue, const Point& point) {
  queue.history.include(point.history);
  share_history(queue);
  if (point.reached()) return;
  queue.hold([marks = Point{point.marks}] { return marks.reached(); });
}

void wait_in_context(Context& context, const Point& point) {
  Point& wait = context_waits[context.id];
  if (wait.reached()) wait.marks.clear();
  wait.marks.insert(wait.marks.end(), point.marks.begin(), point.marks.end());
  wait.history.include(point.history);
}

void follow_legacy_rules(Queue& queue) {
  if (held_queues.empty() && !settings().any_limited) return;
  for (const std::uint64_t id : {queue.context.id, queue.context.whole().id}) {
    const auto wait = context_waits.find(id);
    if (wait != context_waits.end()) wait_in_queue(queue, wait->second);
  }
  Queue& legacy = *queue.context.legacy_queue;
  if (&queue == &legacy) {
    wait_in_queue(queue, end_of(legacy));
  } else if (queue.blocking) {
    Point point{.history = legacy.history};
    point.include_end_of(legacy);
    wait_in_queue(queue, point);
  }
}

void count_as_device_work(Queue& queue) {
  if (!settings().limited[queue.context.device]) return;
  limited::add_work(queue.id, queue.history);
  share_history(queue);
}

void submit_host_function(Queue& queue, std::function<void(CUresult)> function) {
  const auto gate = limited::add_gate(queue.id, queue.history);
  share_history(queue);
  Context& context = queue.context;
  std::function job = [&context, gate, before = queue.history, run = std::move(function)] {
    limited::prove(before);
    {
      const CUresult status = context.fault;
      const HostCode host_code(Rule::in_callback);
      run(status);
    }
    limited::pass(*gate);
  };
  queue.submit([&context, gate, unposted = std::move(job)]() mutable {
    if (unposted) run_on_callback_thread(context.device, std::exchange(unposted, nullptr));
    return gate->passed;
  });
}

void synchronize(const Point& point, const Context& context) {
  wait_until_reached(point);
  context.require_no_fault();
}

void query(const Point& point, const Context& context) {
  if (!point.reached()) advance_queues();
  context.require_no_fault();
  if (point.reached()) {
    limited::prove(point.history);
  } else {
    this_thread().call->status = CUDA_ERROR_NOT_READY;
  }
}

void wait_without_proof(Context& context) { synchronize({end_of(context).marks}, context); }
void wait_until_idle(Context& context) { wait_until_reached({end_of(context).marks}); }

void block_if_asked(Queue& queue) {
  if (settings().launches_block) synchronize(end_of(queue), queue.context);
}

void poll_soon() {
  if (std::exchange(poll_posted, true)) return;
  polling_thread.post([] {
    {
      const HostCode unlocked(Rule::lookup);
      std::this_thread::sleep_for(poll_interval);
    }
    poll_posted = false;
  });
}

void run_on_callback_thread(CUdevice device, std::function<void()> job) {
  callback_threads[device].post(std::move(job));
}

void drain(Context& context) {
  wait_until_reached(end_of(context));
  while (!callback_threads[context.device].idle()) wait_on(progress);
}

}  // namespace fake
