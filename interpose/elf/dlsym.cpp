// The dlsym route. The real dlsym finds its caller from the return address, so a lookup that is not
// ours must reach it by a jump, not a call.
#include <dlfcn.h>
#include <cstring>
#include <string_view>

#include "interpose/elf/assembly.hpp"
#include "interpose/hooks.hpp"
#include "interpose/lookup.hpp"
#include "runtime/os/linux/elf.hpp"

namespace cuguard {
namespace {

using Dlsym = void* (*)(void*, const char*);

constinit std::atomic<Dlsym> next_dlsym{nullptr};

// Sanitizers call dlsym before their stand-ins for the C library work, so this uses none of it. The
// part of the loader's list that it walks was there at start-up and never changes.
Dlsym find_next_dlsym() {
  const link_map* library = _r_debug.r_map;
  while (library->l_ld != _DYNAMIC) library = library->l_next;
  while ((library = library->l_next) != nullptr) {
    void* found = os::find_export({.base = library->l_addr, .tables = library->l_ld}, "dlsym");
    if (found != nullptr) return reinterpret_cast<Dlsym>(found);
  }
  return nullptr;
}

bool is_ours(const void* address) {
  const std::optional<os::Module> module = os::module_of(address);
  return module && module->tables == _DYNAMIC;
}

// WSL's loader looks names up in the driver behind it, and must get the driver's own.
bool is_driver(const os::Module& module) {
  const auto name = os::dynamic_value(module, DT_SONAME);
  constexpr std::string_view driver = "libcuda.so";
  return name != 0 &&
         std::string_view(os::dynamic_table<char>(module, DT_STRTAB) + name).starts_with(driver);
}

// RTLD_DEFAULT also covers the dependencies of a library that was opened locally.
void* find_near(const void* caller, const char* name) {
  const std::optional<os::Module> module = os::module_of(caller);
  if (!module || module->path[0] == 0) return nullptr;
  void* handle = dlopen(module->path, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* found = next_dlsym.load()(handle, name);
  dlclose(handle);
  return found;
}

// Reached by a jump too, so the return address is the host's.
void* look_up_entry_point(void* handle, const char* name) {
  const Dlsym real = next_dlsym;
  void* found = real(handle, name);
  if (!is_ours(found)) return hook_for(*find_entry_point(name), found);
  // Our export must not pass for a driver that is not there. The last lookup sets dlerror.
  if (real(RTLD_NEXT, name) != nullptr) return found;
  if (handle == RTLD_DEFAULT && find_near(__builtin_return_address(0), name)) return found;
  return real(RTLD_NEXT, name);
}

}  // namespace

extern "C" Dlsym cuguard_choose_dlsym(void* handle, const char* name, const void* caller) {
  Dlsym real = next_dlsym.load(std::memory_order_relaxed);
  if (real == nullptr) next_dlsym = real = find_next_dlsym();
  if (name == nullptr || find_entry_point(name) == nullptr) return real;
  // RTLD_NEXT finds our export from a module before us. From one after us, the call has already
  // been through a hook.
  if (handle == RTLD_NEXT)
    return os::find_next_export(name) != nullptr ? real : look_up_entry_point;
  const std::optional<os::Module> module = os::module_of(caller);
  return module && is_driver(*module) ? real : look_up_entry_point;
}

}  // namespace cuguard

asm(EXPORTED_FUNCTION(dlsym, JUMP_TO_CHOICE(cuguard_choose_dlsym)));
