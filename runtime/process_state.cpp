#include "runtime/process_state.hpp"

#include "runtime/os/process.hpp"

namespace cuguard::detail {
namespace {

constinit std::atomic<StateSlot*> slots{nullptr};

void clear_slots() {
  for (StateSlot* slot = slots; slot != nullptr; slot = slot->next) slot->state = nullptr;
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
