#include "runtime/os/threads.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <mutex>

#include "runtime/os/pause.hpp"
#include "runtime/process_state.hpp"

namespace cuguard::os {
namespace {

constinit thread_local std::uint32_t known_process_id = 0;
constinit thread_local std::uint32_t known_in_thread = 0;

struct Errand {
  std::mutex one_at_a_time;
  const absl::FunctionRef<void()>* function = nullptr;
  std::atomic<std::uint32_t> unclaimed_by{0};  // whoever clears it decides whether it runs
  std::atomic<bool> done{false};
};

void run_errand(int) {
  const KeepLastError last_error;
  auto* errand = existing_process_state<Errand>();
  std::uint32_t tid = thread_id();
  if (errand == nullptr || !errand->unclaimed_by.compare_exchange_strong(tid, 0)) return;
  (*errand->function)();
  errand->done = true;
}

// These are ignored by default, so one that is still pending when its handler goes is discarded.
int borrow_signal(struct sigaction& previous) {
  for (const int number : {SIGURG, SIGWINCH}) {
    sigaction(number, nullptr, &previous);
    if (previous.sa_handler != SIG_DFL && previous.sa_handler != SIG_IGN) continue;
    struct sigaction action{};
    action.sa_handler = run_errand;
    action.sa_flags = SA_RESTART;
    sigfillset(&action.sa_mask);
    sigaction(number, &action, nullptr);
    return number;
  }
  return 0;
}

}  // namespace

Undisturbed::Undisturbed() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_); }
Undisturbed::~Undisturbed() { pthread_setcancelstate(cancel_state_, nullptr); }

std::uint32_t first_thread_id() {
  // A thread's id changes only in a forked child, which is also when the process's does.
  if (known_in_thread != thread_id()) {
    known_in_thread = thread_id();
    known_process_id = process_id();
  }
  return known_process_id;
}

bool holds_loader_lock() { return false; }

bool run_on_thread(std::uint32_t tid, absl::FunctionRef<void()> function) {
  using namespace std::chrono_literals;
  Errand& errand = process_state<Errand>();
  const std::lock_guard lock(errand.one_at_a_time);
  struct sigaction previous{};
  const int number = borrow_signal(previous);
  if (number == 0) return false;
  errand.function = &function;
  errand.done = false;
  errand.unclaimed_by = tid;
  if (syscall(SYS_tgkill, getpid(), tid, number) == 0) {
    // Long enough for a thread on an overloaded machine. Only one that blocks signals uses it all.
    for (int waited = 0; waited < 3000 && !errand.done; ++waited) pause_for(1ms);
  }
  const bool claimed = errand.unclaimed_by.exchange(0) == 0;
  while (claimed && !errand.done) pause_for(1ms);
  sigaction(number, &previous, nullptr);
  return claimed;
}

}  // namespace cuguard::os
