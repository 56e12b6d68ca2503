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

// Asking for the frame address gives the function a frame record, which holds its caller's.
[[gnu::always_inline]] inline Frame this_frame() {
  return {__builtin_return_address(0), __builtin_frame_address(0), __builtin_dwarf_cfa()};
}

// The words of the stack that decided a walk, in the order read. While they stay as they are,
// another walk from the same frame would find the same.
struct StackFingerprint {
  static constexpr std::size_t room = 288;
  static constexpr std::size_t reach = 1 << 19;  // in bytes above the first frame
  std::array<const std::uintptr_t*, room> words;
  std::size_t length = 0;  // 0 if the walk left none; it may exceed the room

  void add(std::uintptr_t address) {
    if (length < room) words[length] = reinterpret_cast<const std::uintptr_t*>(address);
    ++length;
  }
};

// Linux only. Makes libunwind's one allocation now, so that a signal handler never has to.
void prepare_unwinder();

// Fills `frames` from the caller outwards and returns how many it filled. Frames in `hidden` are
// left out, and the stack ends before the first frame in `boundary`. It takes no lock. `start`, if
// given, is in `hidden`, and spares the walk the frames above it.
std::size_t unwind(std::span<std::uintptr_t> frames, AddressRange hidden, AddressRange boundary,
                   StackFingerprint& fingerprint, const Frame* start = nullptr);

// In a signal or exception handler: the stack that it interrupted, from `instruction`.
// Async-signal-safe.
std::size_t unwind_interrupted(std::span<std::uintptr_t> frames, const void* instruction);

// Async-signal-safe.
bool in_signal_handler();

}  // namespace cuguard::os
