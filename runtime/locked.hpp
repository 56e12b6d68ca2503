#pragma once

#include <mutex>

#include "runtime/process_state.hpp"
#include "runtime/spin_lock.hpp"

namespace cuguard {

template <class State>
struct Guarded {
  SpinLock lock;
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
  std::lock_guard<SpinLock> lock_;
};

}  // namespace cuguard
