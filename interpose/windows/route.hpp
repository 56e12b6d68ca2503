// Each hook_ function is called for every module as it loads, and redirects some of its imports.
#pragma once

#include "runtime/base/os/imports.hpp"
#include "runtime/base/os/windows/module_list.hpp"

namespace cuguard::route {

void hook_driver_calls(const os::Module& module);
void forget_driver(const os::Module& leaving);

void hook_process_creation(const os::Module& module);

void hook_unloading(const os::Module& module);
void hold_back_callbacks(const os::Module& leaving);

void hook_thread_locals(const os::Module& module);

void hook_exits(const os::Module& module);
// After every other library's destructors.
void finish_process();

// Keeps the module at `address` loaded for good.
inline void pin_module(const void* address) {
  HMODULE pinned = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                     static_cast<const wchar_t*>(address), &pinned);
}

// One of ntdll's functions, and its hook. kernelbase.dll imports these like any other module, so
// one redirection catches every documented function that is built on it.
template <auto hook>
struct SystemHook {
  static inline decltype(hook) original = nullptr;

  // `imported_as` is for a function of kernel32.dll that only forwards to ntdll's.
  static os::Redirection of(const char* name, const char* imported_as = nullptr) {
    if (original == nullptr) original = reinterpret_cast<decltype(hook)>(os::find_export(name));
    return {imported_as != nullptr ? imported_as : name, reinterpret_cast<void*>(original),
            reinterpret_cast<void*>(hook)};
  }
};

}  // namespace cuguard::route
