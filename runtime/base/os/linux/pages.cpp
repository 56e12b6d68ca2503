#include "runtime/base/os/pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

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

}  // namespace cuguard::os
