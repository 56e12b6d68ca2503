#pragma once

#include <mutex>
#include <type_traits>

#include "runtime/base/os/process.hpp"
#include "runtime/base/process_state.hpp"

namespace cuguard {

namespace detail {

inline constinit thread_local std::atomic<unsigned> locks_held{0};

// Only this thread and its signal handlers read the count, so it needs no atomic addition.
inline void count_locks(int change) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  locks_held.store(locks_held.load(std::memory_order_relaxed) + change, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

// Costs one atomic operation where std::mutex costs two, and two calls into the C library.
class CountedMutex {
 public:
  void lock() {
    count_locks(1);
    if (!take()) [[unlikely]]
      wait();
  }
  bool try_lock() {
    count_locks(1);
    if (take()) return true;
    count_locks(-1);
    return false;
  }
  // With no fence here, a thread that is just going to sleep can be missed. It wakes by itself.
  void unlock() {
    if (race_detector != nullptr) [[unlikely]]
      race_detector->release(this);
    if (has_sleepers_.load(std::memory_order_relaxed)) [[unlikely]] {
      release_and_wake();
    } else {
      held_.store(0, std::memory_order_release);
    }
    count_locks(-1);
  }

 private:
  bool take() {
    if (held_.exchange(1, std::memory_order_acquire) != 0) return false;
    if (race_detector != nullptr) [[unlikely]]
      race_detector->acquire(this);
    return true;
  }

  [[gnu::cold, gnu::noinline]] void wait() {
    const os::KeepLastError keep;
    // Most holders let go sooner than a thread can fall asleep.
    for (int spins = 0; spins < 2000; ++spins) {
      if (held_.load(std::memory_order_relaxed) == 0 && take()) return;
    }
    for (has_sleepers_ = true; !take(); has_sleepers_ = true) {
      os::wait_for_change(held_, 1, std::chrono::milliseconds(2));
    }
  }

  [[gnu::cold, gnu::noinline]] void release_and_wake() {
    const os::KeepLastError keep;
    has_sleepers_ = false;
    held_ = 0;
    os::wake_waiters(held_);
  }

  std::atomic<std::uint32_t> held_{0};
  std::atomic<bool> has_sleepers_{false};
};

}  // namespace detail

// On Windows no signal interrupts a thread, but the exit kills threads, and the OS layer sees to it
// that none dies holding a std::mutex.
using Mutex = std::conditional_t<CUGUARD_EXIT_KILLS_THREADS, std::mutex, detail::CountedMutex>;

// The host's code is never called under a Mutex. So where the host enters cuguard,
// true means that a signal handler has interrupted cuguard, and that taking a lock could deadlock.
inline bool thread_holds_lock() {
  return !CUGUARD_EXIT_KILLS_THREADS && detail::locks_held.load(std::memory_order_relaxed) != 0;
}

template <class State>
struct Guarded {
  Mutex lock;
  State state;
};

// The process's one State, locked for as long as this object lives.
template <class State>
class Locked {
 public:
  Locked() : guarded_(process_state<Guarded<State>>()), lock_(guarded_.lock) {}
  State* operator->() const { return &guarded_.state; }
  State& operator*() const { return guarded_.state; }

 private:
  Guarded<State>& guarded_;
  std::lock_guard<Mutex> lock_;
};

}  // namespace cuguard
