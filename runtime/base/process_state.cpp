#include "runtime/base/process_state.hpp"

#include <array>

#include "runtime/base/os/process.hpp"

namespace cuguard::detail {
namespace {

constinit std::atomic<StateSlot*> slots{nullptr};

// Points to the state that a forked child abandons, so that a leak checker does not report it. The
// size is fixed, enough for about ten nested forks, because a fork handler should not allocate.
constinit std::array<void* volatile, 256> inherited{};
constinit std::size_t inherited_count = 0;

void clear_slots() {
  for (StateSlot* slot = slots; slot != nullptr; slot = slot->next) {
    void* state = slot->state.exchange(nullptr);
    if (state == nullptr) continue;
    inherited[inherited_count++ % inherited.size()] = slot->inherited = state;
  }
}

}  // namespace

void clear_after_fork(StateSlot& slot) {
  if (slot.listed.exchange(true)) return;
  slot.next = slots;
  while (!slots.compare_exchange_weak(slot.next, &slot)) {
  }
  if (slot.next == nullptr) os::run_in_forked_child(clear_slots);
}

}  // namespace cuguard::detail
