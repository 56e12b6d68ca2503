// A module destroys its thread-locals in its TLS callbacks. Those of a module that uses Python are
// sent through the gate.
#include "runtime/checks/callbacks/thread_locals.hpp"

#include <array>
#include <map>
#include <utility>

#include "interpose/windows/route.hpp"
#include "runtime/base/locked.hpp"

namespace cuguard::route {
namespace {

// By module and place in its list. A later module at the same address overwrites them.
struct Originals : std::map<std::pair<void*, std::size_t>, PIMAGE_TLS_CALLBACK> {};

template <std::size_t place>
void trampoline(void* module, DWORD reason, void* reserved) {
  const PIMAGE_TLS_CALLBACK original = Locked<Originals>()->at({module, place});
  auto call = [&] { original(module, reason, reserved); };
  if (reason == DLL_PROCESS_ATTACH || reason == DLL_THREAD_ATTACH) return call();
  callbacks::run_thread_local_destructor(
      [](void* what) { (*static_cast<decltype(call)*>(what))(); }, &call, module);
}

// Microsoft's C runtime has two callbacks, and mingw's up to four.
constexpr std::array trampolines{trampoline<0>, trampoline<1>, trampoline<2>,
                                 trampoline<3>, trampoline<4>, trampoline<5>};

}  // namespace

void hook_thread_locals(const os::Module& module) {
  const os::Image image{module.base};
  const auto* tls = image.table<IMAGE_TLS_DIRECTORY64>(IMAGE_DIRECTORY_ENTRY_TLS);
  if (tls == nullptr || tls->AddressOfCallBacks == 0) return;
  if (!os::imports_name_starting(module, "Py")) return;
  auto** callbacks = reinterpret_cast<void**>(tls->AddressOfCallBacks);
  for (std::size_t place = 0; place < trampolines.size() && callbacks[place] != nullptr; ++place) {
    if (!module.contains(callbacks[place])) continue;
    Locked<Originals>()->insert_or_assign({image.at<void>(0), place},
                                          reinterpret_cast<PIMAGE_TLS_CALLBACK>(callbacks[place]));
    os::write_to_image(&callbacks[place], reinterpret_cast<void*>(trampolines[place]));
  }
}

}  // namespace cuguard::route
