// What to do about one faulting access. Runs on the helper thread.
#pragma once

#include <optional>

#include "runtime/base/os/faults.hpp"
#include "runtime/report/report.hpp"
#include "runtime/stacks/fault_stack.hpp"
#include "runtime/state/bounded_wait.hpp"

namespace cuguard::managed {

// How often a thread has faulted in memory that the model had open, with no new work in between.
struct Retries {
  unsigned count = 0;
  std::uint64_t launches = 0;
};

struct Access {
  os::Fault fault;
  FaultStack stack;
  bool in_callback = false;
  bool holds_gil = false;
  Retries* retries = nullptr;
};

class AccessInquiry {
 public:
  AccessInquiry(const Access& access) : access_(access) {}

  // Never blocks, so that one fault cannot hold up another. Nothing while healing still waits.
  std::optional<os::FaultVerdict> advance();

 private:
  std::optional<os::FaultVerdict> examine();
  std::optional<os::FaultVerdict> heal();
  os::FaultVerdict stop_waiting(const std::string& obstacle);
  os::FaultVerdict resume(const char* action);
  os::FaultVerdict stop(const std::string& obstacle);

  const Access& access_;
  std::optional<Finding> finding_;
  bool follows_the_rules_ = true;
  BoundedWait wait_{access_.holds_gil};
};

}  // namespace cuguard::managed
