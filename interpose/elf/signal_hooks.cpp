// The ways in which a host installs a signal handler. They change nothing until managed memory is
// allocated on a limited device, and then only for SIGSEGV and SIGBUS.
#include "interpose/elf/next_definition.hpp"
#include "runtime/base/os/linux/signals.hpp"

namespace {

using namespace cuguard;
using Install = sighandler_t(int, sighandler_t);

constinit NextDefinition<Install> next_signal("signal");
constinit NextDefinition<Install> next_sysv_signal("__sysv_signal");

[[gnu::constructor]] void find_next_definitions() { find_now(next_signal, next_sysv_signal); }

sighandler_t install(NextDefinition<Install>& next, int number, sighandler_t handler, int flags) {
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

}  // extern "C"
