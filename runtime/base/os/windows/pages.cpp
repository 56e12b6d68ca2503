#include "runtime/base/os/pages.hpp"

#include <algorithm>

#include "runtime/base/os/windows/system.hpp"

namespace cuguard::os {

std::size_t page_size() {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return system.dwPageSize;
}

std::uintptr_t map_pages(std::size_t size) {
  return reinterpret_cast<std::uintptr_t>(
      VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

void unmap_pages(std::uintptr_t begin, std::size_t) {
  VirtualFree(reinterpret_cast<void*>(begin), 0, MEM_RELEASE);
}

void protect_pages(std::uintptr_t begin, std::size_t size, bool closed) {
  // One call cannot span two allocations.
  MEMORY_BASIC_INFORMATION region;
  for (auto* next = reinterpret_cast<char*>(begin);
       size != 0 && VirtualQuery(next, &region, sizeof region) != 0;) {
    const std::size_t step = std::min(size, region.RegionSize);
    DWORD before = 0;
    VirtualProtect(next, step, closed ? PAGE_NOACCESS : PAGE_READWRITE, &before);
    next += step;
    size -= step;
  }
}

bool is_mapped(std::uintptr_t address) {
  MEMORY_BASIC_INFORMATION region;
  return VirtualQuery(reinterpret_cast<void*>(address), &region, sizeof region) != 0 &&
         region.State == MEM_COMMIT && region.Protect != PAGE_NOACCESS;
}

std::uintptr_t peek(std::uintptr_t address) {
  std::uintptr_t word = 0;
  if (address % sizeof word != 0) return 0;
  ReadProcessMemory(GetCurrentProcess(), reinterpret_cast<void*>(address), &word, sizeof word,
                    nullptr);
  return word;
}

}  // namespace cuguard::os
