#pragma once

namespace cuguard::os {

// For when the host has put a vectored handler in front of cuguard's.
void move_fault_handler_to_front();

}  // namespace cuguard::os
