#pragma once

#include "runtime/base/os/windows/system.hpp"

namespace cuguard::os {

// The registers at the fault that this thread is handling, or null.
inline constinit thread_local const CONTEXT* faulting_registers = nullptr;

// For when the host has put a vectored handler in front of cuguard's.
void move_fault_handler_to_front();

}  // namespace cuguard::os
