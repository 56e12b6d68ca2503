// State that is made on first use, is never destroyed, and starts afresh in a forked child.
// CUDA calls can come after static destructors, and a child may inherit a lock that is held.
#pragma once

#include <atomic>
#include <memory>

#include "runtime/base/race_detector.hpp"

namespace cuguard {
namespace detail {

struct StateSlot {
  std::atomic<void*> state{nullptr};
  void* inherited = nullptr;
  StateSlot* next = nullptr;
  std::atomic<bool> listed{false};
};

void clear_after_fork(StateSlot& slot);

template <class State>
inline constinit StateSlot slot_of{};

template <class State>
[[gnu::cold, gnu::noinline]] State& create_state() {
  clear_after_fork(slot_of<State>);
  const HiddenFromRaceDetector hidden;
  auto fresh = std::make_unique<State>();
  void* winner = nullptr;
  if (slot_of<State>.state.compare_exchange_strong(winner, fresh.get())) return *fresh.release();
  return *static_cast<State*>(winner);
}

}  // namespace detail

// Null until process_state<State>() has been called in this process. Async-signal-safe.
template <class State>
State* existing_process_state() {
  return static_cast<State*>(detail::slot_of<State>.state.load(std::memory_order_acquire));
}

// In a forked child, the State as it was at the fork, or null. Its locks may be held for ever.
template <class State>
State* inherited_process_state() {
  return static_cast<State*>(detail::slot_of<State>.inherited);
}

// Racing threads may each construct a State and all but one discard theirs, so a constructor must
// have no outside effect.
template <class State>
State& process_state() {
  State* state = existing_process_state<State>();
  return state != nullptr ? *state : detail::create_state<State>();
}

}  // namespace cuguard
