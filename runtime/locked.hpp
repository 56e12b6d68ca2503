#pragma once

#include <mutex>

#include "runtime/process_state.hpp"

namespace cuguard {

template <class State>
struct Guarded {
  std::mutex mutex;
  State state;
};

// The process's one State, locked for as long as this object lives.
template <class State>
class Locked {
 public:
  Locked() : guarded_(process_state<Guarded<State>>()), lock_(guarded_.mutex) {}
  State* operator->() const { return &guarded_.state; }
  State& operator*() const { return guarded_.state; }

 private:
  Guarded<State>& guarded_;
  std::lock_guard<std::mutex> lock_;
};

}  // namespace cuguard
