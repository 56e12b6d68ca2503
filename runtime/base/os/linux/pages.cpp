#include "runtime/base/os/pages.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/base/os/linux/system.hpp"
#include "runtime/base/os/process.hpp"

namespace cuguard::os {

std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

std::uintptr_t map_pages(std::size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? 0 : reinterpret_cast<std::uintptr_t>(pages);
}

void unmap_pages(std::uintptr_t begin, std::size_t size) {
  munmap(reinterpret_cast<void*>(begin), size);
}

void protect_pages(std::uintptr_t begin, std::size_t size, bool closed) {
  mprotect(reinterpret_cast<void*>(begin), size, closed ? PROT_NONE : PROT_READ | PROT_WRITE);
}

// rt_sigprocmask copies in its mask before it rejects the operation, so the error tells whether the
// word can be read. Sandboxes allow it, and many forbid process_vm_readv.
bool is_readable(std::uintptr_t address) {
  constexpr int no_such_operation = -1;
  const KeepLastError keep;
  return syscall(SYS_rt_sigprocmask, no_such_operation, address, nullptr, sizeof address) != 0 &&
         errno == EINVAL;
}

bool is_mapped(std::uintptr_t address) { return is_readable(address & -sizeof address); }

std::uintptr_t peek(std::uintptr_t address) {
  const bool can_read = address % sizeof address == 0 && is_readable(address);
  return can_read ? *reinterpret_cast<const std::uintptr_t*>(address) : 0;
}

}  // namespace cuguard::os
