#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/stacks/call_site.hpp"

namespace cuguard {

// The stack of a thread that has faulted, in two steps because a fault handler may not allocate.
class FaultStack {
 public:
  // Async-signal-safe. Call it in the handler; the stack starts at `faulting_instruction`.
  void capture(const void* faulting_instruction);
  // Call it on any ordinary thread while the faulting one waits.
  CallSite to_call_site() const;

 private:
  std::array<std::uintptr_t, 64> frames_{};
  std::size_t depth_ = 0;
  std::uint32_t tid_ = 0;
  const void* python_state_ = nullptr;
};

}  // namespace cuguard
