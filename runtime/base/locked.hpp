#pragma once

#include <mutex>
#include <type_traits>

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

class CountedMutex {
 public:
  void lock() {
    count_locks(1);
    lock_.lock();
  }
  void unlock() {
    lock_.unlock();
    count_locks(-1);
  }

 private:
  std::mutex lock_;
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
