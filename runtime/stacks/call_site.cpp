// The hot path reduces a stack to a hash and looks that up in a cache. Only a miss stores anything.
#include "runtime/stacks/call_site.hpp"

#include <algorithm>

#include "runtime/base/os/environment.hpp"
#include "runtime/base/os/threads.hpp"
#include "runtime/base/process_state.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/base/word_cache.hpp"
#include "runtime/stacks/fault_stack.hpp"
#include "runtime/stacks/stack_depot.hpp"
#include "runtime/stacks/unwind_cache.hpp"

namespace cuguard {
namespace {

struct KnownStacks : WordCache<8192> {};

constinit UnwindCache native_hashes;
constinit thread_local os::WatchedVariable current_test("PYTEST_CURRENT_TEST");
constinit std::atomic<std::uintptr_t> own_code_begin{0};
constinit std::atomic<std::uintptr_t> own_code_end{0};

os::AddressRange own_code() {
  if (own_code_end == 0) [[unlikely]] {
    const auto module = os::module_of(&own_code_end);
    own_code_begin = module->begin;
    own_code_end = module->end;
  }
  return {own_code_begin, own_code_end};
}

// With Python frames, the native stack ends where the interpreter's code begins: its native frames
// add nothing, and they change as it specializes the bytecode.
os::AddressRange boundary_for(std::size_t python_frames) {
  return python_frames != 0 ? python::interpreter_code() : os::AddressRange{};
}

std::size_t finding_depth() { return std::max(settings().num_callers, Settings{}.num_callers); }

CallSite stamped(StackId stack, std::uint32_t tid) {
  return {stack, tid, os::coarse_nanoseconds()};
}

StackId store(WordHash hash, const RawStack& raw, StackUse use) {
  const os::Undisturbed undisturbed;
  const StackId stack = process_state<StackDepot>().intern(raw, use);
  if (stack != 0) process_state<KnownStacks>().insert(hash.value(), stack);
  return stack;
}

[[gnu::noinline]] StackId store_own_stack(WordHash hash, RawStack raw, std::size_t python_depth,
                                          StackUse use) {
  const os::KeepLastError last_error;
  std::vector<python::Frame> frames(python_depth);
  frames.resize(python::FrameReader(python::thread_state(), os::thread_id()).copy(frames));
  raw.python = frames;
  return store(hash, raw, use);
}

bool found_new_interpreter() {
  const os::KeepLastError last_error;
  return python::discover();
}

// What identifies a stack apart from its native frames: Python's frames, and the pytest test.
struct StackContext {
  WordHash hash;
  std::size_t python_depth = 0;
  const char* test = current_test.value();

  StackContext(std::size_t depth, std::uint32_t tid) {
    if (const void* state = python::thread_state()) add_python_frames(state, depth, tid);
    hash.add(reinterpret_cast<std::uintptr_t>(test), os::unload_count);
  }

  [[gnu::noinline, gnu::flatten]] void add_python_frames(const void* state, std::size_t depth,
                                                         std::uint32_t tid) {
    python::protect_frames_of(tid);
    python_depth = python::FrameReader(state, tid).add_to(hash, depth);
  }

  WordHash with(std::uint64_t native_hash) const {
    WordHash whole = hash;
    whole.add(native_hash, 0);
    return whole;
  }

  // The key for UnwindCache.
  std::uint64_t unwind_key(const os::Frame& hook, std::size_t depth, std::uint32_t tid) const {
    WordHash key;
    key.add(reinterpret_cast<std::uintptr_t>(hook.return_address),
            reinterpret_cast<std::uintptr_t>(hook.frame_address));
    key.add(std::uint64_t{tid} << 32 | os::unload_count, depth * 2 + (python_depth != 0 ? 1 : 0));
    return key.value();
  }
};

[[gnu::noinline]] StackId walk(const StackContext& context, std::size_t depth, std::uint32_t tid,
                               StackUse use, const os::Frame& hook, std::uint64_t unwind_key = 0) {
  std::array<std::uintptr_t, max_num_callers + 1> native;
  os::UnwindInputs inputs;
  const std::size_t count = os::unwind(std::span(native).first(depth), own_code(),
                                       boundary_for(context.python_depth), inputs, &hook);
  native[count] = 0;
  WordHash native_hash;
  for (std::size_t i = 0; i < count; i += 2) native_hash.add(native[i], native[i + 1]);
  if (unwind_key != 0) native_hashes.insert(unwind_key, hook, inputs, native_hash.value());

  const WordHash hash = context.with(native_hash.value());
  if (const auto known = process_state<KnownStacks>().find(hash.value())) return known;
  if (!process_state<StackDepot>().has_room(use)) return 0;
  if (found_new_interpreter()) return walk({depth, tid}, depth, tid, use, hook);
  return store_own_stack(hash, {std::span(native).first(count), {}, context.test},
                         context.python_depth, use);
}

[[gnu::noinline, gnu::flatten]] StackId take_stack(std::size_t depth, std::uint32_t tid,
                                                   StackUse use, const os::Frame& hook) {
  const StackContext context(depth, tid);
  std::uint64_t key = context.unwind_key(hook, depth, tid);
  const std::uint64_t native_hash = native_hashes.find(key, hook);
  const auto known =
      native_hash != 0 ? process_state<KnownStacks>().find(context.with(native_hash).value()) : 0;
  return known != 0 ? known : walk(context, depth, tid, use, hook, key);
}

// Trims and stores a stack that a fault handler took whole.
CallSite store_interrupted(std::span<const std::uintptr_t> addresses,
                           std::span<const python::Frame> python_frames, std::uint32_t tid) {
  std::vector<std::uintptr_t> native;
  for (const std::uintptr_t address : addresses) {
    if (native.size() == finding_depth()) break;
    if (!own_code().contains(address)) native.push_back(address);
  }
  // The interpreter's innermost frame is kept, since it says what the interpreter was doing.
  const auto boundary = boundary_for(python_frames.size());
  const auto inside = std::ranges::find_if(native, [&](auto at) { return boundary.contains(at); });
  if (inside != native.end()) native.erase(inside + 1, native.end());
  const RawStack raw{native, python_frames, current_test.value()};
  return stamped(process_state<StackDepot>().intern(raw, StackUse::finding), tid);
}

}  // namespace

[[gnu::noinline]] CallSite CallSite::remember() { return remember(os::this_frame()); }

CallSite CallSite::remember(const os::Frame& hook) {
  const int depth = settings().num_callers;
  const std::uint32_t tid = os::thread_id();
  return {depth == 0 ? 0 : take_stack(depth, tid, StackUse::history, hook), tid};
}

[[gnu::noinline]] CallSite CallSite::now() {
  const std::uint32_t tid = os::thread_id();
  return stamped(take_stack(finding_depth(), tid, StackUse::finding, os::this_frame()), tid);
}

CallSite CallSite::of_function(const void* function) {
  const auto address = reinterpret_cast<std::uintptr_t>(function);
  WordHash hash;
  hash.add(address, os::unload_count);
  const auto known = static_cast<StackId>(process_state<KnownStacks>().find(hash.value()));
  return {known != 0 ? known : store(hash, {{&address, 1}}, StackUse::finding)};
}

void FaultStack::capture(const void* faulting_instruction) {
  depth_ = os::unwind_interrupted(frames_, faulting_instruction);
  tid_ = os::thread_id();
  python_state_ = python::thread_state();
}

CallSite FaultStack::to_call_site() const {
  const os::Undisturbed undisturbed;
  std::vector<python::Frame> python_frames(finding_depth());
  python::discover();
  python_frames.resize(python::FrameReader(python_state_, tid_).copy(python_frames));
  return store_interrupted(std::span(frames_).first(depth_), python_frames, tid_);
}

}  // namespace cuguard
