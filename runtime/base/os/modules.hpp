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

// The first in load order that `matches`. The list is locked meanwhile, so no module is unmapped,
// and `matches` must not throw. On Linux that is the loader's lock, which no CUDA call may wait
// for.
std::optional<Module> find_module(absl::FunctionRef<bool(const Module&)> matches);

// Does not wait for the loader.
std::optional<Module> module_of(const void* address);

// What `module` itself exports as `name`, or null.
void* find_export(const Module& module, const char* name);

// The first export of that name in load order, whether its module was opened globally or not.
void* find_export(const char* name);

bool is_driver(const Module& module);

// The driver's own function of that name, or null. That driver must then stay loaded.
[[gnu::cold, gnu::noinline]] void* find_driver_function(const char* name);
// An address in that driver, until whoever keeps it loaded has taken it.
inline constinit std::atomic<std::uintptr_t> driver_in_use{0};

}  // namespace cuguard::os
