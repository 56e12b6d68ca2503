#include "runtime/stacks/stack_owner.hpp"

#include "runtime/base/os/process.hpp"
#include "runtime/stacks/unwind.hpp"

namespace cuguard {
namespace {

// `function` is 0 if no live frame holds the address.
StackOwner survey(std::uintptr_t address) {
  StackOwner owner{.tid = os::thread_id()};
  std::optional<os::LiveFrame> inner;
  os::for_each_live_frame([&](const os::LiveFrame& frame) {
    if (inner && inner->stack_pointer <= address && address < frame.stack_pointer) {
      owner = {owner.tid, 0, inner->function, frame.stack_pointer, frame.instruction};
    }
    owner.stack = frame.stack_pointer;
    inner = frame;
  });
  return owner;
}

}  // namespace

std::optional<StackOwner> StackOwner::of(std::uintptr_t address) {
  constexpr std::uintptr_t largest_stack = 256 << 20;
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  if (address - here > largest_stack) return std::nullopt;
  const StackOwner owner = survey(address);
  return owner.function != 0 ? std::optional(owner) : std::nullopt;
}

bool StackOwner::has_returned(std::uintptr_t address) const {
  if (tid != os::thread_id()) return false;
  const StackOwner now = survey(address);
  // A compiler may split a function in two, and then one call passes through both.
  const bool is_same_call = now.end == end && now.returns_to == returns_to;
  return now.stack == stack && now.function != function && !is_same_call;
}

}  // namespace cuguard
