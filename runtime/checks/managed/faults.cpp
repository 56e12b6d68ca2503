#include "runtime/checks/managed/faults.hpp"

#include <list>

#include "runtime/base/locked.hpp"
#include "runtime/base/os/pause.hpp"
#include "runtime/base/os/threads.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/checks/managed/access.hpp"
#include "runtime/driver/slow_path.hpp"
#include "runtime/python/lifecycle.hpp"
#include "runtime/state/order/address_ranges.hpp"
#include "runtime/state/order/submission.hpp"

namespace cuguard::managed {
namespace {

using namespace std::chrono_literals;
using os::FaultVerdict;

constexpr std::uint32_t undecided = UINT32_MAX;

// Lives on the faulting thread's stack until the verdict is written.
struct Request {
  Access access;
  Request* next = nullptr;
  std::atomic<std::uint32_t> verdict{undecided};
};

struct Mailbox {
  std::atomic<Request*> requests{nullptr};
  std::atomic<std::uint32_t> arrivals{0};
  std::atomic<std::uint32_t>& waiting_threads = process_state<Submissions>().faults_waiting;
  std::chrono::nanoseconds timeout{};
};

struct Helper {
  bool started = false;
};

void serve(Mailbox& mailbox) {
  std::list<std::pair<Request*, AccessInquiry>> open;
  for (;;) {
    const std::uint32_t arrivals = mailbox.arrivals;
    Request* request = mailbox.requests.exchange(nullptr);
    for (; request != nullptr; request = request->next) open.emplace_back(request, request->access);
    open.remove_if([](auto& entry) {
      const std::optional<FaultVerdict> verdict = entry.second.advance();
      if (!verdict) return false;
      entry.first->verdict = static_cast<std::uint32_t>(*verdict);
      os::wake_waiters(entry.first->verdict);
      return true;
    });
    if (open.empty()) {
      os::wait_for_change(mailbox.arrivals, arrivals, 1h);
    } else {
      os::pause_for(50us);
    }
  }
}

// For a fault under Windows' loader lock, where the helper thread is dead or cannot start. A
// Windows exception handler may allocate, so it can decide for itself.
FaultVerdict decide_without_helper(const Access& access) {
  for (AccessInquiry inquiry(access);; os::pause_for(50us)) {
    if (const std::optional<FaultVerdict> verdict = inquiry.advance()) return *verdict;
  }
}

FaultVerdict on_fault(const os::Fault& fault) {
  const AddressRanges* ranges = existing_process_state<AddressRanges>();
  Mailbox* mailbox = existing_process_state<Mailbox>();
  if (ranges == nullptr || mailbox == nullptr || !ranges->may_contain(fault.address)) {
    return FaultVerdict::not_ours;
  }
  static constinit thread_local Retries retries;

  Request request{{.fault = fault,
                   .in_callback = in_callback(),
                   .holds_gil = python::holds_gil(),
                   .retries = &retries}};
  request.access.stack.capture(fault.instruction);
  if (os::holds_loader_lock()) return decide_without_helper(request.access);
  ++mailbox->waiting_threads;
  request.next = mailbox->requests;
  while (!mailbox->requests.compare_exchange_weak(request.next, &request)) {
  }
  ++mailbox->arrivals;
  os::wake_waiters(mailbox->arrivals);

  // The helper may need a lock that this thread held when it faulted.
  const std::uint64_t deadline = os::coarse_nanoseconds() + mailbox->timeout.count();
  while (request.verdict == undecided) {
    if (os::coarse_nanoseconds() > deadline) return FaultVerdict::die;
    os::wait_for_change(request.verdict, undecided, 1s);
  }
  --mailbox->waiting_threads;
  return static_cast<FaultVerdict>(request.verdict.load());
}

}  // namespace

void watch_for_faults() {
  if (settings().managed_fault == ManagedFault::ignore) return;
  Mailbox& mailbox = process_state<Mailbox>();
  const Locked<Helper> helper;
  if (helper->started) return;
  constexpr auto time_to_read_symbols = 60s;
  mailbox.timeout = std::chrono::duration_cast<std::chrono::nanoseconds>(settings().sync_timeout +
                                                                         time_to_read_symbols);
  os::start_thread("cuguard-fault", [&mailbox] { serve(mailbox); });
  os::handle_faults(on_fault);
  helper->started = true;
}

}  // namespace cuguard::managed
