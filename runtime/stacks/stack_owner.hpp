// The frame of a thread's stack in which a local variable lives.
#pragma once

#include <cstdint>
#include <optional>

namespace cuguard {

struct StackOwner {
  std::uint32_t tid;
  std::uintptr_t stack;  // where the outermost frame is, which tells coroutines apart
  std::uintptr_t function;
  std::uintptr_t end;  // of the frame
  std::uintptr_t returns_to;

  // Nothing unless the address is in a live frame of the calling thread. It walks the whole stack.
  static std::optional<StackOwner> of(std::uintptr_t address);
  // True only if the calling thread can prove it. A new call of the same function at the same depth
  // counts as the old one, since its variable is at the same address.
  bool has_returned(std::uintptr_t address) const;
};

}  // namespace cuguard
