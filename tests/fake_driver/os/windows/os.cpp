#include "os/os.hpp"

#include <windows.h>

extern "C" {
LONG NTAPI NtReadVirtualMemory(HANDLE, void*, void*, SIZE_T, SIZE_T*);
LONG NTAPI NtWriteVirtualMemory(HANDLE, void*, void*, SIZE_T, SIZE_T*);
}

namespace fake::os {
namespace {

// The driver's threads outlive a FreeLibrary.
[[gnu::constructor]] void stay_loaded() {
  static const wchar_t in_this_file = 0;
  HMODULE self = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                     &in_this_file, &self);
}

bool is_committed(const char* begin, std::size_t size) {
  MEMORY_BASIC_INFORMATION region{};
  for (const char* at = begin; at < begin + size;
       at = static_cast<const char*>(region.BaseAddress) + region.RegionSize) {
    if (VirtualQuery(at, &region, sizeof region) == 0 || region.State != MEM_COMMIT) return false;
  }
  return true;
}

// Wine serves these calls as a debugger would, ignoring protection, so closed pages never open to
// the host, even for a moment. Windows itself refuses them on closed pages.
template <class Call>
bool transfer(Call call, void* buffer, void* place, std::size_t size) {
  const DWORD host_error = GetLastError();
  const bool whole = is_committed(static_cast<const char*>(place), size) &&
                     call(GetCurrentProcess(), place, buffer, size, nullptr) == 0;
  SetLastError(host_error);
  return whole;
}

}  // namespace

void* reserve_pages(std::size_t size) {
  return VirtualAlloc(nullptr, size, MEM_RESERVE, PAGE_NOACCESS);
}

void release_pages(void* pages, std::size_t) { VirtualFree(pages, 0, MEM_RELEASE); }

bool commit_pages(void* pages, std::size_t size) {
  return VirtualAlloc(pages, size, MEM_COMMIT, PAGE_READWRITE) != nullptr;
}

void decommit_pages(void* pages, std::size_t size) { VirtualFree(pages, size, MEM_DECOMMIT); }

void set_host_access(void* pages, std::size_t size, bool open) {
  DWORD before = 0;
  VirtualProtect(pages, size, open ? PAGE_READWRITE : PAGE_NOACCESS, &before);
}

bool read_memory(void* buffer, const void* from, std::size_t size) {
  return transfer(NtReadVirtualMemory, buffer, const_cast<void*>(from), size);
}

bool write_memory(void* to, const void* buffer, std::size_t size) {
  return transfer(NtWriteVirtualMemory, const_cast<void*>(buffer), to, size);
}

// Windows has no fork.
void call_in_forked_child(void (*)()) {}

}  // namespace fake::os
