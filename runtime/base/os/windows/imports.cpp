#include "runtime/base/os/imports.hpp"

#include <array>

#include "runtime/base/os/windows/module_list.hpp"

namespace cuguard::os {
namespace {

// The name is null for an import by number, and where the linker kept no names.
template <class Visit>
void for_each_import(const Module& module, Visit visit) {
  const Image image{module.base};
  const auto* library = image.table<IMAGE_IMPORT_DESCRIPTOR>(IMAGE_DIRECTORY_ENTRY_IMPORT);
  for (; library != nullptr && library->Name != 0 && library->FirstThunk != 0; ++library) {
    void** slots = image.at<void*>(library->FirstThunk);
    const auto* requests = image.at<std::uint64_t>(library->OriginalFirstThunk);
    for (std::size_t index = 0; slots[index] != nullptr; ++index) {
      const bool named =
          library->OriginalFirstThunk != 0 && !IMAGE_SNAP_BY_ORDINAL64(requests[index]);
      const std::uint64_t name = offsetof(IMAGE_IMPORT_BY_NAME, Name);
      visit(slots[index], named ? image.at<char>(requests[index] + name) : nullptr);
    }
  }
}

bool starts_with(const char* name, std::string_view prefix) {
  return name != nullptr && std::strncmp(name, prefix.data(), prefix.size()) == 0;
}

// An export is a 32-bit offset from its module, so it can lead to a far function only by way of a
// stub nearby.
struct alignas(32) Stub {
  // jmp *replacement(%rip)
  std::array<std::uint8_t, 8> jump{0xff, 0x25, 0x02, 0x00, 0x00, 0x00, 0xcc, 0xcc};
  void* replacement;
  const void* original;
};

constinit std::atomic<Stub*> first_stub{nullptr};
constinit std::atomic<std::size_t> stub_count{0};

}  // namespace

bool imports_name_starting(const Module& module, std::string_view prefix) {
  bool found = false;
  for_each_import(module, [&](void*, const char* name) { found |= starts_with(name, prefix); });
  return found;
}

bool exports_name_starting(const Module& module, std::string_view prefix) {
  const Image image{module.base};
  return std::ranges::any_of(image.export_names(),
                             [&](DWORD name) { return starts_with(image.at<char>(name), prefix); });
}

void redirect_imports(const Module& module, std::span<const Redirection> redirections) {
  if (redirections.empty() || module.contains(&__ImageBase)) return;
  const auto range = std::ranges::minmax(redirections, {}, &Redirection::original);
  for_each_import(module, [&](void*& slot, const char* name) {
    // A slot that another tool has redirected is left to it.
    const void* target = __atomic_load_n(&slot, __ATOMIC_ACQUIRE);
    if (target < range.min.original || target > range.max.original) return;
    // The name counts too, since a linker gives functions with the same code one address.
    const auto match = std::ranges::find_if(redirections, [&](const Redirection& candidate) {
      return candidate.original == target &&
             (name == nullptr || std::strcmp(name, candidate.name) == 0);
    });
    if (match != redirections.end()) write_to_image(&slot, match->replacement);
  });
}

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

// Looks through a stub, to the function that the module exported at first.
void* find_export(const Module& module, const char* name) {
  void* address = Image{module.base}.exported(name);
  const Stub* stubs = first_stub;
  const auto* stub = static_cast<const Stub*>(address);
  const bool is_stub = stubs != nullptr && stub >= stubs && stub < stubs + stub_count;
  return is_stub ? const_cast<void*>(stub->original) : address;
}

bool is_driver(const Module& module) { return has_file_name(module, driver_file_name); }

void* find_driver_function(const char* name) {
  void* found = nullptr;
  find_module([&](const Module& module) {
    if (is_driver(module)) found = find_export(module, name);
    if (found != nullptr) driver_in_use = module.base;
    return found != nullptr;
  });
  return found;
}

}  // namespace cuguard::os
