// The ways in which a host changes its environment, which cuguard may be reading on another thread.
#include <cstdlib>

#include "interpose/elf/next_definition.hpp"
#include "runtime/base/os/linux/environment_lock.hpp"

namespace {

using namespace cuguard;

constinit NextDefinition<int(const char*, const char*, int)> next_setenv("setenv");
constinit NextDefinition<int(const char*)> next_unsetenv("unsetenv");
constinit NextDefinition<int(char*)> next_putenv("putenv");
constinit NextDefinition<int()> next_clearenv("clearenv");

[[gnu::constructor]] void find_next_definitions() {
  find_now(next_setenv, next_unsetenv, next_putenv, next_clearenv);
}

int change(auto& next, auto... arguments) {
  auto* function = next.get();
  const os::EnvironmentLock lock(os::EnvironmentLock::Purpose::change);
  return function(arguments...);
}

}  // namespace

extern "C" {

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
