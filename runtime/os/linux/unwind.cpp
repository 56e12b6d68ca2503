// libgcc interprets call-frame information anew for every frame of every stack. Here each address
// is interpreted once, and libgcc takes over only for a stack with an unusual frame.
#include "runtime/os/unwind.hpp"

#include <pthread.h>
#include <unwind.h>

#include <absl/functional/function_ref.h>
#include <bit>

#include "runtime/os/linux/frame_rule.hpp"
#include "runtime/os/linux/loader_list.hpp"
#include "runtime/os/threads.hpp"
#include "runtime/os/unloads.hpp"
#include "runtime/word_cache.hpp"

namespace cuguard::os {
namespace {

constinit WordCache<8192> rules;
constinit thread_local AddressRange thread_stack;

[[gnu::noinline]] void find_thread_stack() {
  const Undisturbed undisturbed;
  thread_stack = {1, 1};  // empty, but looked for
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
  void* lowest = nullptr;
  std::size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  const auto begin = reinterpret_cast<std::uintptr_t>(lowest);
  thread_stack = {begin, begin + size};
}

[[gnu::noinline]] std::uint64_t learn_rule(std::uint64_t key, std::uintptr_t address) {
  const LoaderListUse use;  // by libgcc, before glibc 2.35
  const auto rule = std::bit_cast<std::uint64_t>(read_frame_rule(address));
  rules.insert(key, rule);
  return rule;
}

std::uintptr_t without_signature(std::uintptr_t return_address) {
#if defined(__aarch64__)
  return reinterpret_cast<std::uintptr_t>(
      __builtin_aarch64_xpaclri(reinterpret_cast<void*>(return_address)));
#else
  return return_address;
#endif
}

struct SystemFrame {
  std::uintptr_t address;
  std::uintptr_t stack_pointer;
  bool interrupted;
};

// Goes on while `visit` returns true.
void walk_with_libgcc(absl::FunctionRef<bool(const SystemFrame&)> visit) {
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* visitor) {
        int interrupted = 0;
        const std::uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
        const SystemFrame frame{address - (interrupted != 0 ? 0 : 1), _Unwind_GetCFA(context),
                                interrupted != 0};
        const bool more = address != 0 && (*static_cast<decltype(visit)*>(visitor))(frame);
        return more ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &visit);
}

[[gnu::noinline]] std::size_t unwind_slowly(std::span<std::uintptr_t> frames, AddressRange hidden,
                                            AddressRange boundary, std::uintptr_t caller_stack) {
  std::size_t count = 0;
  bool reached_caller = false;
  walk_with_libgcc([&](const SystemFrame& frame) {
    reached_caller = reached_caller || frame.stack_pointer >= caller_stack;
    if (!reached_caller || hidden.contains(frame.address)) return true;
    if (boundary.contains(frame.address)) return false;
    frames[count++] = frame.address;
    return count < frames.size();
  });
  return count;
}

}  // namespace

[[gnu::noinline]] std::size_t unwind(std::span<std::uintptr_t> frames, AddressRange hidden,
                                     AddressRange boundary, Trail& trail, const Frame* start) {
  using enum FrameRule::Kind;
  if (frames.empty()) return 0;
  if (thread_stack.end == 0) find_thread_stack();
  const std::uintptr_t stack_end = thread_stack.end;
  const std::uint64_t era = std::uint64_t{unload_count()} << 48;

  const Frame first = start != nullptr ? *start : this_frame();
  const auto caller_stack = reinterpret_cast<std::uintptr_t>(first.caller_stack);
  // Most code keeps other things in the frame pointer, so it is read only when a rule needs it.
  auto frame_pointer_slot = reinterpret_cast<std::uintptr_t>(first.frame_address);
  std::uintptr_t sp = caller_stack;
  auto returns_to = reinterpret_cast<std::uintptr_t>(first.return_address);

  const auto read = [&](std::uintptr_t address) {
    trail.add(address);
    return *reinterpret_cast<const std::uintptr_t*>(address);
  };

  std::size_t count = 0;
  // A fibre's stack, or a signal handler's own, has no known bounds.
  for (const bool bounded = thread_stack.contains(sp); bounded;) {
    if (returns_to == 0) return count;
    const std::uintptr_t address = returns_to - 1;
    if (!hidden.contains(address)) {
      if (boundary.contains(address)) return count;
      frames[count++] = address;
      if (count == frames.size()) return count;
    }
    std::uint64_t packed = rules.find(returns_to | era);
    if (packed == 0) [[unlikely]] {
      packed = learn_rule(returns_to | era, address);
    }
    const auto rule = std::bit_cast<FrameRule>(packed);
    if (rule.kind == outermost) return count;
    if (rule.kind == unusual) break;

    const std::uintptr_t base = rule.kind == from_stack_pointer ? sp : read(frame_pointer_slot);
    const std::uintptr_t cfa = base + rule.cfa_above_base * 8;
    const std::uintptr_t return_slot = cfa - rule.return_address_below_cfa * 8;
    const std::uintptr_t frame_slot = cfa - rule.frame_pointer_below_cfa * 8;
    // Every read lies between this frame and the stack's end, whatever the rule says.
    if (cfa <= sp || cfa > stack_end || return_slot < sp || frame_slot < sp) return count;
    returns_to = without_signature(read(return_slot));
    if (rule.frame_pointer_below_cfa != 0) frame_pointer_slot = frame_slot;
    sp = cfa;
  }
  trail.length = 0;
  const std::size_t found = unwind_slowly(frames, hidden, boundary, caller_stack);
  asm volatile("");  // not a tail call, which would move `caller_stack`
  return found;
}

std::size_t unwind_interrupted(std::span<std::uintptr_t> frames, const void* instruction) {
  const auto first = reinterpret_cast<std::uintptr_t>(instruction);
  // ThreadSanitizer may hold a signal back, and call its handler later like any other function.
  const bool was_called = first == 0 && !in_signal_handler();
  std::size_t count = 0;
  walk_with_libgcc([&](const SystemFrame& frame) {
    const bool starts = frame.interrupted && (first == 0 || frame.address == first);
    if (count != 0 || starts || was_called) frames[count++] = frame.address;
    return count < frames.size();
  });
  if (count == 0 && first != 0) frames[count++] = first;
  return count;
}

bool in_signal_handler() {
  bool found = false;
  walk_with_libgcc([&](const SystemFrame& frame) {
    found = frame.interrupted;
    return !found;
  });
  return found;
}

}  // namespace cuguard::os
