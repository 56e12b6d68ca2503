#pragma once

#include <mutex>
#include <type_traits>

#include "runtime/process_state.hpp"
#include "runtime/spin_lock.hpp"

namespace cuguard {

// Where the exit kills threads, the OS layer sees to it that none dies holding a std::mutex.
using StateLock = std::conditional_t<CUGUARD_EXIT_KILLS_THREADS, std::mutex, SpinLock>;

template <class State>
struct Guarded {
  StateLock lock;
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
  std::lock_guard<StateLock> lock_;
};

}  // namespace cuguard
