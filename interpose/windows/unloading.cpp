// FreeLibrary and its relatives, which end in LdrUnloadDll.
#include "runtime/checks/callbacks/unloading.hpp"

#include <array>

#include "interpose/windows/route.hpp"
#include "runtime/base/os/process.hpp"

namespace cuguard::route {
namespace {

// cuguard keeps the addresses of the driver's functions that it calls, also on its own threads.
void keep_driver_loaded() {
  const os::KeepLastError keep;
  if (const std::uintptr_t driver = os::driver_in_use.exchange(0)) {
    pin_module(reinterpret_cast<const void*>(driver));
  }
}

NTSTATUS unload(void* library) {
  const auto original = SystemHook<unload>::original;
  if (RtlDllShutdownInProgress() != FALSE) return original(library);
  keep_driver_loaded();
  const callbacks::Unloading unloading;
  return original(library);
}

}  // namespace

void hook_unloading(const os::Module& module) {
  os::redirect_imports(module, std::array{SystemHook<unload>::of("LdrUnloadDll")});
}

void hold_back_callbacks(const os::Module& leaving) {
  const callbacks::Unloading unless_begun;  // the loader also unloads without LdrUnloadDll
  callbacks::Unloading& unloading = *callbacks::Unloading::current();
  unloading.allow_callbacks();
  unloading.note_finalized(reinterpret_cast<const void*>(leaving.begin));
  unloading.hold_callbacks();
  unloading.note_unmapped();
}

}  // namespace cuguard::route
