// The C library's functions that change what cuguard shares with the host: the environment, which
// cuguard may be reading on another thread, and the handlers of SIGSEGV and SIGBUS, which cuguard
// takes over once managed memory is allocated on a limited device.
#include <cstdlib>

#include "runtime/base/os/linux/host_calls.hpp"

namespace {

using namespace cuguard;
using Install = sighandler_t(int, sighandler_t);

constinit os::NextDefinition<Install> next_signal("signal");
constinit os::NextDefinition<Install> next_sysv_signal("__sysv_signal");
constinit os::NextDefinition<int(const char*, const char*, int)> next_setenv("setenv");
constinit os::NextDefinition<int(const char*)> next_unsetenv("unsetenv");
constinit os::NextDefinition<int(char*)> next_putenv("putenv");
constinit os::NextDefinition<int()> next_clearenv("clearenv");

[[gnu::constructor]] void find_next_definitions() {
  os::find_now(next_signal, next_sysv_signal, next_setenv, next_unsetenv, next_putenv,
               next_clearenv);
}

int change(auto& next, auto... arguments) {
  auto* function = next.get();
  return os::change_environment([&] { return function(arguments...); });
}

sighandler_t install(os::NextDefinition<Install>& next, int number, sighandler_t handler,
                     int flags) {
  if (!os::is_handled_fault(number) || handler == SIG_ERR) return next.get()(number, handler);
  struct sigaction action = {};
  struct sigaction previous = {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  return os::host_sigaction(number, &action, &previous) == 0 ? previous.sa_handler : SIG_ERR;
}

}  // namespace

extern "C" {

[[gnu::visibility("default")]] int sigaction(int number, const struct sigaction* action,
                                             struct sigaction* previous) noexcept {
  return os::host_sigaction(number, action, previous);
}

[[gnu::visibility("default")]] sighandler_t signal(int number, sighandler_t handler) noexcept {
  return install(next_signal, number, handler, SA_RESTART);
}

// What `signal` means in a strictly conforming C program.
[[gnu::visibility("default")]] sighandler_t __sysv_signal(int number,
                                                          sighandler_t handler) noexcept {
  return install(next_sysv_signal, number, handler, static_cast<int>(SA_RESETHAND | SA_NODEFER));
}

[[gnu::visibility("default")]] int setenv(const char* name, const char* value,
                                          int replace) noexcept {
  return change(next_setenv, name, value, replace);
}

[[gnu::visibility("default")]] int unsetenv(const char* name) noexcept {
  return change(next_unsetenv, name);
}

[[gnu::visibility("default")]] int putenv(char* entry) noexcept {
  return change(next_putenv, entry);
}

[[gnu::visibility("default")]] int clearenv() noexcept { return change(next_clearenv); }

}  // extern "C"
