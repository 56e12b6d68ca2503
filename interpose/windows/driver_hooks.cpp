// The driver's export table is redirected, which serves GetProcAddress and every import that is
// bound later, and so are the imports that were bound before. cuGetProcAddress is one of those.
#include <vector>

#include "interpose/hooks.hpp"
#include "interpose/windows/route.hpp"
#include "runtime/base/process_state.hpp"

namespace cuguard::route {
namespace {

// Guarded by the loader's lock.
struct Driver {
  std::uintptr_t base = 0;
  std::vector<os::Redirection> redirections;
};

}  // namespace

// What nvcuda.dll looks up in the driver's other libraries is left alone.
void hook_driver_calls(const os::Module& module) {
  Driver& driver = process_state<Driver>();
  if (driver.base == 0 && os::is_driver(module)) {
    driver.redirections = hook_driver(module);
    if (!driver.redirections.empty()) driver.base = module.base;
  } else {
    // The loader may bind a module before it announces the driver that came with it.
    os::redirect_imports(module, driver.redirections);
  }
}

void forget_driver(const os::Module& leaving) {
  Driver& driver = process_state<Driver>();
  if (leaving.base != driver.base) return;
  driver = {};
  os::free_export_stubs();
}

}  // namespace cuguard::route
