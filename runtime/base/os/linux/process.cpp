#include "runtime/base/os/process.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <absl/cleanup/cleanup.h>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <thread>

#include "runtime/base/os/pause.hpp"
#include "runtime/base/os/threads.hpp"
#include "runtime/base/race_detector.hpp"

namespace cuguard::os {
namespace {

constinit thread_local std::uint32_t cached_thread_id = 0;
constinit thread_local std::uint32_t cached_process_id = 0;

[[gnu::constructor]] void forget_ids_after_fork() {
  run_in_forked_child([] { cached_thread_id = cached_process_id = 0; });
}

}  // namespace

std::uint32_t process_id() { return static_cast<std::uint32_t>(getpid()); }

std::uint32_t thread_id() {
  if (cached_thread_id == 0) cached_thread_id = static_cast<std::uint32_t>(syscall(SYS_gettid));
  return cached_thread_id;
}

std::uint32_t first_thread_id() {
  if (cached_process_id == 0) cached_process_id = process_id();
  return cached_process_id;
}

std::uint64_t coarse_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return static_cast<std::uint64_t>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

void run_in_forked_child(void (*function)()) { pthread_atfork(nullptr, nullptr, function); }

void start_thread(const char* name, std::function<void()> body) {
  // A thread inherits its creator's mask, so there is no instant at which it could take a signal.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &previous, nullptr); };
  std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    const HiddenFromRaceDetector hidden;
    body();
  }).detach();
}

void pause_for(std::chrono::microseconds duration) {
  const KeepLastError keep;
  const timespec time{duration.count() / 1'000'000, duration.count() % 1'000'000 * 1000};
  syscall(SYS_nanosleep, &time, nullptr);
}

void wait_for_change(const std::atomic<std::uint32_t>& variable, std::uint32_t value,
                     std::chrono::milliseconds limit) {
  const timespec span{limit.count() / 1000, limit.count() % 1000 * 1'000'000};
  syscall(SYS_futex, &variable, FUTEX_WAIT_PRIVATE, value, &span);
}

void wake_waiters(const std::atomic<std::uint32_t>& variable) {
  syscall(SYS_futex, &variable, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

void KeepLastError::save() { errno_value_ = errno_of_thread_; }
void KeepLastError::restore() const { errno_of_thread_ = errno_value_; }

Undisturbed::Undisturbed() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_); }
Undisturbed::~Undisturbed() { pthread_setcancelstate(cancel_state_, nullptr); }

bool holds_loader_lock() { return false; }

}  // namespace cuguard::os
