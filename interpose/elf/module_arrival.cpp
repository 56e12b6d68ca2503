// How the library gets in front of the driver, although it exports none of the driver's names.
//
// The C runtime's start files give every module an _init that calls __gmon_start__, if anything
// defines it. That is after the module has been bound and before any of its code has been used.
// When the module is the driver, its symbol table is rewritten to lead to the hooks. So the loader
// finds the same definition as it would without cuguard, for dlsym, RTLD_DEEPBIND and weak
// references alike, and only where that is the driver's does it give out a hook.
#include <unwind.h>

#include <algorithm>
#include <array>
#include <new>

#include "interpose/hooks.hpp"
#include "interpose/pool_hooks.hpp"
#include "runtime/base/os/linux/elf.hpp"
#include "runtime/base/os/linux/module_list.hpp"
#include "runtime/base/os/process.hpp"
#include "runtime/base/race_detector.hpp"
#include "runtime/python/api.hpp"
#include "runtime/stacks/unwind.hpp"
#include "runtime/state/announcements.hpp"

namespace cuguard {
namespace {

constexpr const char* arrival_hook = "__gmon_start__";

// It may be called twice for one module: by start_up(), and by the module's own _init.
void on_arrival(const os::Module& module) try {
  python::notice_module(module);
  hook_pytorch_allocator(module);
  const auto is_redirected = [&](const EntryPoint& entry) {
    const void* function = os::find_export(module, entry.symbol);
    return function != nullptr && !module.contains(function);
  };
  if (os::is_driver(module) && std::ranges::none_of(entry_points, is_redirected)) {
    os::prepare_unwinder();
    hook_driver(module);
  }
} catch (const std::bad_alloc&) {
  stop_tracking("memory ran out");
}

void on_module_start() asm("cuguard_on_module_start");

// Returns false if the library was loaded after the C library, as by dlopen, and so too late.
bool start_up() {
  const auto first = os::find_module([](const os::Module& module) {
    return module.tables == _DYNAMIC || os::find_export(module, "gnu_get_libc_version") != nullptr;
  });
  if (first->tables != _DYNAMIC) return false;
  // An exception that crosses a hook is unwound by the host's libgcc, and cleaned up by this
  // library's copy, whose table of register sizes only an unwind of its own fills.
  _Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_END_OF_STACK; }, nullptr);
  os::update_module_list();
  os::find_listed_module([](const os::ListedModule& listed) {
    // A program built with -pg defines __gmon_start__ too, which would hide this library's from all
    // other modules. Its export is redirected; the program itself still calls its own directly.
    const void* rival = os::find_export(listed.module, arrival_hook);
    if (rival != nullptr && listed.module.tables != _DYNAMIC) {
      std::array ours{
          os::Redirection{arrival_hook, rival, reinterpret_cast<void*>(on_module_start)}};
      os::redirect_exports(listed.module, ours);
    }
    on_arrival(listed.module);
    return false;
  });
  return true;
}

// Needs no lock, because the loader initializes one module at a time.
bool is_preloaded() {
  static constinit std::optional<bool> preloaded;
  if (!preloaded) preloaded = start_up();
  return *preloaded;
}

void on_module_start() {
  const os::KeepLastError keep;
  const HiddenFromRaceDetector hidden;
  if (!is_preloaded()) return;
  os::update_module_list();
  if (const auto module = os::module_of(__builtin_return_address(0))) on_arrival(*module);
}

[[gnu::constructor]] void require_preloading() {
  const os::KeepLastError keep;
  if (is_preloaded()) return;
  report_trouble(
      "libcuguard.so was loaded too late to guard anything: it must be preloaded, "
      "with `cuguard run` or LD_PRELOAD");
}

}  // namespace
}  // namespace cuguard

extern "C" [[gnu::visibility("default"), gnu::alias("cuguard_on_module_start")]] void
__gmon_start__();
