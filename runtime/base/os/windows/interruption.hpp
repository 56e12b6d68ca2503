#pragma once

#include <utility>

#include "runtime/base/os/windows/system.hpp"

namespace cuguard::os {

// While one lives, it is the stack that unwind_interrupted() walks on this thread.
class Interruption {
 public:
  Interruption(const CONTEXT& its_registers, const TEB& its_thread)
      : registers(its_registers), thread(its_thread), outer_(std::exchange(current, this)) {}
  ~Interruption() { current = outer_; }
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  static inline constinit thread_local const Interruption* current = nullptr;
  const CONTEXT& registers;
  const TEB& thread;

 private:
  const Interruption* outer_;
};

}  // namespace cuguard::os
