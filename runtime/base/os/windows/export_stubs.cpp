#include "runtime/base/os/windows/export_stubs.hpp"

#include <array>

#include "runtime/base/os/windows/module_list.hpp"

namespace cuguard::os {
namespace {

struct alignas(32) Stub {
  // jmp *replacement(%rip)
  std::array<std::uint8_t, 8> jump{0xff, 0x25, 0x02, 0x00, 0x00, 0x00, 0xcc, 0xcc};
  void* replacement;
  const void* original;
};

constinit std::atomic<Stub*> first_stub{nullptr};
constinit std::atomic<std::size_t> stub_count{0};

}  // namespace

bool redirect_exports(const Module& module, std::span<Redirection> redirections) {
  const std::size_t size = redirections.size() * sizeof(Stub);
  auto* stubs = static_cast<Stub*>(allocate_above(GetCurrentProcess(), module.base, size));
  if (stubs == nullptr) return false;
  Stub* next = stubs;
  for (const Redirection& redirection : redirections) {
    *next++ = {.replacement = redirection.replacement, .original = redirection.original};
  }
  // This also makes them valid targets for Control Flow Guard.
  if (DWORD before = 0; VirtualProtect(stubs, size, PAGE_EXECUTE_READ, &before) == FALSE) {
    VirtualFree(stubs, 0, MEM_RELEASE);
    return false;
  }
  FlushInstructionCache(GetCurrentProcess(), stubs, size);
  stub_count = redirections.size();
  first_stub = next = stubs;
  for (Redirection& redirection : redirections) {
    const auto offset = static_cast<DWORD>(reinterpret_cast<std::uintptr_t>(next) - module.base);
    write_to_image(Image{module.base}.export_slot(redirection.name), offset);
    redirection.replacement = next++;
  }
  redirect_imports_everywhere(redirections);
  return true;
}

void free_export_stubs() {
  if (Stub* stubs = first_stub.exchange(nullptr)) VirtualFree(stubs, 0, MEM_RELEASE);
}

void* behind_export_stub(void* address) {
  const Stub* stubs = first_stub;
  const auto* stub = static_cast<const Stub*>(address);
  const bool is_stub = stubs != nullptr && stub >= stubs && stub < stubs + stub_count;
  return is_stub ? const_cast<void*>(stub->original) : address;
}

}  // namespace cuguard::os
