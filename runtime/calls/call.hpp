// One intercepted call on its way to the driver.
#pragma once

#include <absl/functional/function_ref.h>
#include <span>

#include "runtime/base/os/process.hpp"
#include "runtime/calls/entry_point.hpp"
#include "runtime/registry/record.hpp"

namespace cuguard {

// A role for which is_handle holds is cast to its Kind.
static_assert(static_cast<Kind>(Role::stream) == Kind::stream &&
              static_cast<Kind>(Role::event) == Kind::event &&
              static_cast<Kind>(Role::graph) == Kind::graph &&
              static_cast<Kind>(Role::node) == Kind::node &&
              static_cast<Kind>(Role::executable) == Kind::executable &&
              static_cast<Kind>(Role::user_object) == Kind::user_object);

class Call {
 public:
  Call(const EntryPoint& entry_point, void* function, const Invocation& invocation)
      : entry(entry_point),
        function_(function),
        arguments_(invocation.arguments),
        hook_(invocation.hook) {}

  const EntryPoint& entry;

  // Calls the driver with the arguments as they now stand.
  CUresult forward();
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

  // What the host gets when cuguard cannot go on: the driver is called once, and only once.
  CUresult finish_untracked();
  // Whether an exception in flight came out of the driver, and so is the host's own.
  bool interrupted() const { return interrupted_; }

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
  CUstream stream() const;
  void for_each_handle(absl::FunctionRef<void(Kind, void*)> visit) const;
  // The addresses that a copy or set reads or writes, and possibly some pitches and offsets.
  void for_each_address(absl::FunctionRef<void(std::uintptr_t)> visit) const;

  const void* return_address() const { return hook_.return_address; }
  // Taken once, for the history of whatever the call creates or destroys.
  const CallSite& site();
  Death death(const char* circumstance = nullptr) {
    return {site().timed(), entry.name, circumstance};
  }

 private:
  void* function_;
  void* const* arguments_;
  const os::Frame& hook_;
  os::KeepLastError last_error_;
  CallSite site_;
  CUresult result_ = CUDA_SUCCESS;
  bool forwarded_ = false;
  bool interrupted_ = false;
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

// Tells streams apart across threads: each thread's per-thread stream has a key of its own.
using StreamKey = std::uintptr_t;
StreamKey key_of(CUstream stream);

}  // namespace cuguard
