// Where the library starts and ends.
#include <array>
#include <new>

#include "interpose/pool_hooks.hpp"
#include "interpose/windows/route.hpp"
#include "runtime/base/os/process.hpp"
#include "runtime/base/os/windows/exceptions.hpp"
#include "runtime/python/api.hpp"

namespace cuguard::route {
namespace {

void* add_vectored_handler(ULONG first, PVECTORED_EXCEPTION_HANDLER handler) {
  void* registration = AddVectoredExceptionHandler(first, handler);
  const os::KeepLastError keep;
  if (first != 0) os::move_fault_handler_to_front();
  return registration;
}

void on_arrival(const os::Module& module) {
  python::notice_module(module);
  hook_pytorch_allocator(module);
  hook_driver_calls(module);
  hook_process_creation(module);
  hook_unloading(module);
  hook_thread_locals(module);
  hook_exits(module);
  using Hook = SystemHook<add_vectored_handler>;
  constexpr const char* name = "RtlAddVectoredExceptionHandler";
  os::redirect_imports(module,
                       std::array{Hook::of(name), Hook::of(name, "AddVectoredExceptionHandler")});
}

void on_leaving(const os::Module& module) {
  hold_back_callbacks(module);
  forget_driver(module);
}

}  // namespace
}  // namespace cuguard::route

extern "C" BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void*) try {
  using namespace cuguard;
  if (reason == DLL_PROCESS_ATTACH) {
    route::pin_module(self);
    os::observe_modules({route::on_arrival, route::on_leaving});
  } else if (reason == DLL_PROCESS_DETACH) {
    route::finish_process();
  }
  return TRUE;
} catch (const std::bad_alloc&) {
  return TRUE;
}

// ExitProcess keeps the process's heap usable when it kills threads, but not a C runtime's own.
void* operator new(std::size_t size) {
  void* block = HeapAlloc(GetProcessHeap(), 0, size);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void operator delete(void* block) noexcept { HeapFree(GetProcessHeap(), 0, block); }
void operator delete(void* block, std::size_t) noexcept { operator delete(block); }
