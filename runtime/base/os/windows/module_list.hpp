// cuguard's own list of the loaded modules. Asking the loader could mean waiting for its lock.
#pragma once

#include "runtime/base/os/modules.hpp"
#include "runtime/base/os/windows/pe.hpp"

namespace cuguard::os {

bool has_file_name(const Module& module, const char* name);

// Both are called under the loader's lock.
struct ModuleObserver {
  void (*arrived)(const Module&);  // before its code runs; it may come twice
  void (*leaving)(const Module&);  // after its code has run, and while it is still mapped
};

// Call it once, in DllMain. The modules that are already loaded arrive at once.
void observe_modules(ModuleObserver observer);

// Stores a value in an image's tables, whatever their protection. Safe while others read it.
void write_to_image(void** slot, void* value);
void write_to_image(DWORD* slot, DWORD value);

// Frees what redirect_exports() made, once its module is unloaded. It serves one module at a time.
void free_export_stubs();

}  // namespace cuguard::os
