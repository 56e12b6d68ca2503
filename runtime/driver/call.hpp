// One intercepted call on its way to the driver.
#pragma once

#include <absl/functional/function_ref.h>
#include <bit>
#include <optional>
#include <span>

#include "runtime/driver/entry_point.hpp"
#include "runtime/driver/slow_path.hpp"
#include "runtime/stacks/call_site.hpp"

namespace cuguard {

class Call;

using Step = CUresult (*)(Call&);
// One bit for each step of a pipeline, the outermost lowest.
using StepSet = std::uint32_t;

// The steps that attend to one entry point. A call pays nothing for those that it skips.
struct Pipeline {
  slow_path::Flags wanted = 0;  // by any of them
  std::uint32_t count = 0;
  std::array<StepSet, 32> steps_by_flag{};
  std::array<Step, 24> steps{};

  void append(slow_path::Flags when, Step step) {
    steps.at(count) = step;
    wanted |= when;
    for (; when != 0; when &= when - 1) steps_by_flag[std::countr_zero(when)] |= 1U << count;
    ++count;
  }

  StepSet steps_for(slow_path::Flags flags) const {
    StepSet chosen = 0;
    for (flags &= wanted; flags != 0; flags &= flags - 1)
      chosen |= steps_by_flag[std::countr_zero(flags)];
    return chosen;
  }
};

class Call {
 public:
  // `arguments` points to each argument in turn, and `hook` is the frame that the host called.
  Call(const EntryPoint& entry_point, void* function, void* const* arguments, const os::Frame& hook)
      : entry(entry_point), function_(function), arguments_(arguments), hook_(hook) {}
  Call(const EntryPoint&, void*, void* const*, os::Frame&&) = delete;

  const EntryPoint& entry;
  // The graph that cuStreamBeginCapture has made. The step that records it leaves it for the
  // others.
  CUgraph begun_graph = nullptr;

  // Runs the steps that one of `flags` calls for, and then the driver.
  CUresult run(const Pipeline& pipeline, slow_path::Flags flags) {
    steps_ = pipeline.steps.data();
    steps_left_ = pipeline.steps_for(flags);
    return proceed();
  }
  // For a step: runs the later steps and the driver, with the arguments as they now stand.
  [[gnu::always_inline]] CUresult proceed() {
    const StepSet left = steps_left_;
    if (left == 0) return call_driver();
    steps_left_ = left & (left - 1);
    const CUresult result = steps_[std::countr_zero(left)](*this);
    steps_left_ = left;
    return result;
  }
  CUresult call_driver();

  // The call of this thread that is inside the driver, or null.
  static Call* in_driver();

  // Brackets a destructor that the driver runs inside a call: what that calls is the host's doing.
  class HostCode {
   public:
    HostCode();
    ~HostCode();
    HostCode(const HostCode&) = delete;
    HostCode& operator=(const HostCode&) = delete;

   private:
    Call* call_;
    bool in_own_call_;
  };

  // Nothing until the driver has returned.
  std::optional<CUresult> driver_result() const { return result_; }
  bool is_inside_driver() const { return is_inside_driver_; }

  template <class Type>
  Type& argument(std::size_t index) const {
    return *static_cast<Type*>(arguments_[index]);
  }

  // The first argument in that role, or a zero.
  template <class Type>
  Type first(Role role) const {
    return entry.parameters.has(role) ? argument<Type>(index_of(role)) : Type{};
  }
  std::size_t index_of(Role role) const { return entry.parameters.index_of(role); }

  // The stream that it works on, with the null stream spelt out as legacy or per-thread.
  CUstream stream() const {
    const auto* config = first<const CUlaunchConfig*>(Role::launch_config);
    CUstream named = config != nullptr ? config->hStream : first<CUstream>(Role::stream);
    if (named != nullptr) return named;
    return entry.per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  }
  // The context that it names, or else the current one.
  CUcontext context() const;
  // Its stream, or each stream of a launch on several devices.
  void for_each_stream(absl::FunctionRef<void(CUstream)> visit) const;
  void for_each_handle(absl::FunctionRef<void(Kind, void*)> visit) const;
  // The addresses that a copy or set reads or writes.
  void for_each_address(absl::FunctionRef<void(std::uintptr_t)> visit) const;

  const void* return_address() const { return hook_.return_address; }
  // Taken once, for the history of whatever the call creates or destroys.
  const CallSite& site();

 private:
  void* function_;
  void* const* arguments_;
  const os::Frame& hook_;
  const Step* steps_ = nullptr;
  CallSite site_;
  os::KeepLastError last_error_;
  StepSet steps_left_ = 0;
  std::optional<CUresult> result_;
  bool is_inside_driver_ = false;
};

template <class Visit>
void for_each_handle_in(const CUlaunchConfig& config, Visit visit) {
  visit(Kind::stream, config.hStream);
  if (config.attrs == nullptr) return;
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT) {
      visit(Kind::event, attribute.value.programmaticEvent.event);
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT) {
      visit(Kind::event, attribute.value.launchCompletionEvent.event);
    }
  }
}

template <class Copy>
void for_each_address_in(const Copy& copy, absl::FunctionRef<void(std::uintptr_t)> visit) {
  const auto side = [&](CUmemorytype type, const void* host, CUdeviceptr device) {
    if (type == CU_MEMORYTYPE_ARRAY) return;
    visit(type == CU_MEMORYTYPE_HOST ? reinterpret_cast<std::uintptr_t>(host) : device);
  };
  side(copy.srcMemoryType, copy.srcHost, copy.srcDevice);
  side(copy.dstMemoryType, copy.dstHost, copy.dstDevice);
}

inline bool is_default_stream(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

// Tells streams apart across threads: each thread's per-thread stream has a key of its own.
using StreamKey = std::uintptr_t;
StreamKey key_of(CUstream stream);

}  // namespace cuguard
