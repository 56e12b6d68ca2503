// Native stacks, innermost frame first. Each frame is an address inside the instruction that was
// running, so a call's own line is found rather than the next one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/os/modules.hpp"

namespace cuguard::os {

// The frame of a function that is still running, from which a walk can start.
struct Frame {
  const void* return_address;
  const void* frame_address;
  const void* caller_stack;
};

// __builtin_frame_address makes the compiler save the caller's frame pointer at that address.
[[gnu::always_inline]] inline Frame this_frame() {
  return {__builtin_return_address(0), __builtin_frame_address(0), __builtin_dwarf_cfa()};
}

// Where a walk read return addresses and frame pointers, in the order read. While those words are
// unchanged, another walk from the same frame would find the same stack.
struct UnwindInputs {
  static constexpr std::size_t room = 288;
  static constexpr std::size_t reach = 1 << 19;  // the largest frame that is expected, in bytes
  std::array<const std::uintptr_t*, room> words;
  std::size_t length = 0;  // always 0 on Windows; above `room` if some did not fit

  void add(std::uintptr_t address) {
    if (length < room) words[length] = reinterpret_cast<const std::uintptr_t*>(address);
    ++length;
  }
};

// Linux only. Makes libunwind's one allocation now, so that a signal handler never has to.
void prepare_unwinder();

// Fills `frames` from the caller outwards and returns how many it filled. Frames in `hidden` are
// left out, and the stack ends before the first frame in `boundary`. It takes no lock. `start`, if
// given, is a frame in `hidden` at which to begin, which saves unwinding the frames that it called.
std::size_t unwind(std::span<std::uintptr_t> frames, AddressRange hidden, AddressRange boundary,
                   UnwindInputs& inputs, const Frame* start = nullptr);

struct LiveFrame {
  std::uintptr_t function;  // where its code begins
  std::uintptr_t instruction;
  std::uintptr_t stack_pointer;  // its variables lie from here up to its caller's stack pointer
};

// The whole stack, from the caller outwards.
void for_each_live_frame(absl::FunctionRef<void(const LiveFrame&)> visit);

// In a signal or exception handler: the stack that it interrupted, from `instruction`.
// Async-signal-safe.
std::size_t unwind_interrupted(std::span<std::uintptr_t> frames, const void* instruction);

// Async-signal-safe.
bool in_signal_handler();

}  // namespace cuguard::os
