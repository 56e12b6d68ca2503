// The executable and libraries loaded in this process. Nothing here loads a library, runs its code
// or disturbs dlerror.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include <absl/functional/function_ref.h>

namespace cuguard::os {

struct AddressRange {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  bool contains(std::uintptr_t address) const { return address - begin < end - begin; }
};

// Valid while the module stays loaded.
struct Module {
  std::uintptr_t begin = 0;  // the span of its mapped segments
  std::uintptr_t end = 0;
  std::uintptr_t base = 0;          // subtract it from an address to get the one in the file
  const char* path = "";            // empty for the executable on Linux
  const void* tables = nullptr;     // the ELF dynamic section, or the PE headers
  std::uintptr_t unwind_index = 0;  // ELF's .eh_frame_hdr

  bool contains(const void* address) const {
    const auto value = reinterpret_cast<std::uintptr_t>(address);
    return begin <= value && value < end;
  }
};

// The first module in load order that `matches`, which must not throw. No module is unmapped
// meanwhile. On Linux this takes the loader's lock, so it must not be used inside a CUDA call.
std::optional<Module> find_module(absl::FunctionRef<bool(const Module&)> matches);

// The module that holds `address`. It does not take the loader's lock.
std::optional<Module> module_of(const void* address);

// What `module` itself exports as `name`, or null.
void* find_export(const Module& module, const char* name);

// The first export of that name in load order, whether its module was opened globally or not.
inline void* find_export(const char* name) {
  void* found = nullptr;
  find_module([&](const Module& module) { return (found = find_export(module, name)) != nullptr; });
  return found;
}

bool is_driver(const Module& module);

// The driver's own function of that name, not its hook, or null. Sets `driver_in_use`.
[[gnu::cold, gnu::noinline]] void* find_driver_function(const char* name);

// An address in a driver whose functions cuguard now points to. The next dlclose or FreeLibrary
// takes it, and pins that driver in memory first.
inline constinit std::atomic<std::uintptr_t> driver_in_use{0};

// After a library is unloaded its addresses may come to mean something else, so a cache that is
// keyed by address includes this count in its keys.
inline constinit std::atomic<std::uint32_t> unload_count{0};

}  // namespace cuguard::os
