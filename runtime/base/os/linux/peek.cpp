#include "runtime/base/os/peek.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace cuguard::os {

// rt_sigprocmask copies in its mask before it rejects the operation, so the error tells whether the
// word can be read. Sandboxes allow it, and many forbid process_vm_readv.
std::uintptr_t peek(std::uintptr_t address) {
  if (address == 0 || address % sizeof address != 0) return 0;
  constexpr int no_such_operation = -1;
  syscall(SYS_rt_sigprocmask, no_such_operation, address, nullptr, sizeof address);
  return errno == EINVAL ? *reinterpret_cast<const std::uintptr_t*>(address) : 0;
}

}  // namespace cuguard::os
