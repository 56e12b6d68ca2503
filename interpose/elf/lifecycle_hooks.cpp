// The C library's functions through which libraries, threads and processes come to their end. These
// run in every process, also before this library's constructors and after its destructors.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "runtime/base/locked.hpp"
#include "runtime/base/os/linux/host_calls.hpp"
#include "runtime/base/os/linux/module_list.hpp"
#include "runtime/checks/callbacks/thread_locals.hpp"
#include "runtime/checks/callbacks/unloading.hpp"
#include "runtime/checks/process/process.hpp"
#include "runtime/report/report.hpp"

namespace {

using namespace cuguard;

constinit os::NextDefinition<int(void*)> next_dlclose("dlclose");
constinit os::NextDefinition<void(void*)> next_finalize("__cxa_finalize");
constinit os::NextDefinition<int(void (*)(void*), void*, void*)> next_thread_atexit(
    "__cxa_thread_atexit_impl");
constinit os::NextDefinition<void(int)> next_exit("_exit");
constinit os::NextDefinition<void(int)> next_quick_exit("quick_exit");
constinit os::NextDefinition<void()> next_abort("abort");
constinit os::NextDefinition<void(const char*, const char*, unsigned, const char*)>
    next_assert_fail("__assert_fail");
constinit thread_local bool has_finalized = false;

[[gnu::constructor]] void find_next_definitions() {
  os::find_now(next_dlclose, next_finalize, next_thread_atexit, next_exit, next_quick_exit,
               next_abort, next_assert_fail);
}

// Adds a reference that is never dropped, because cuguard keeps pointers to the driver's functions.
void keep_driver_loaded() {
  const auto driver = os::module_of(reinterpret_cast<const void*>(os::driver_in_use.exchange(0)));
  if (driver) dlopen(driver->path, RTLD_LAZY | RTLD_NOLOAD);
}

struct ThreadLocal {
  void (*destructor)(void*);
  void* object;
  void* module;
};

void destroy_thread_local(void* record) {
  const ThreadLocal local = *static_cast<ThreadLocal*>(record);
  std::free(record);
  callbacks::run_thread_local_destructor(local.destructor, local.object, local.module);
}

}  // namespace

extern "C" {

[[gnu::visibility("default")]] int dlclose(void* handle) noexcept {
  keep_driver_loaded();
  if (thread_holds_lock()) return next_dlclose.get()(handle);
  const callbacks::Unloading unloading;
  const int status = next_dlclose.get()(handle);
  // The update takes the loader's lock, which a dlclose that unloads nothing does not.
  if (std::exchange(has_finalized, false)) os::update_module_list();
  return status;
}

// Each library calls this to run its static destructors, both when it is closed and at exit.
[[gnu::visibility("default")]] void __cxa_finalize(void* module) {
  callbacks::Unloading* unloading = callbacks::Unloading::current();
  if (unloading == nullptr) return next_finalize.get()(module);
  unloading->allow_callbacks();
  next_finalize.get()(module);
  has_finalized = true;
  unloading->note_finalized(module);
  unloading->hold_callbacks();
}

// Registers a thread_local's destructor. All are wrapped, even before the first CUDA call.
[[gnu::visibility("default")]] int __cxa_thread_atexit_impl(void (*destructor)(void*), void* object,
                                                            void* module) {
  auto* record = static_cast<ThreadLocal*>(std::malloc(sizeof(ThreadLocal)));
  if (record == nullptr) return next_thread_atexit.get()(destructor, object, module);
  *record = {destructor, object, module};
  return next_thread_atexit.get()(destroy_thread_local, record, module);
}

// Runs no exit handlers. It is how dash and the children of Python's multiprocessing end.
[[gnu::visibility("default")]] void _exit(int status) {
  next_exit.get()(finish_reporting_at_once(status));
  __builtin_unreachable();
}

[[gnu::visibility("default")]] void _Exit(int status) noexcept { _exit(status); }

[[gnu::visibility("default")]] void quick_exit(int status) noexcept {
  next_quick_exit.get()(finish_reporting_at_once(status));
  __builtin_unreachable();
}

// Also how std::terminate ends, as after an exception in a destructor.
[[gnu::visibility("default")]] void abort() noexcept {
  process::before_abort();
  next_abort.get()();
  __builtin_unreachable();
}

[[gnu::visibility("default"), gnu::noreturn]] void __assert_fail(const char* condition,
                                                                 const char* file, unsigned line,
                                                                 const char* function) noexcept {
  process::before_abort();
  next_assert_fail.get()(condition, file, line, function);
  __builtin_unreachable();
}

}  // extern "C"
