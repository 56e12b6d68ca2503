// The driver's export table is redirected, which serves GetProcAddress and every import that is
// bound later, and so are the imports that were bound before. cuGetProcAddress is one of those.
#include <vector>

#include "interpose/hooks.hpp"
#include "interpose/windows/route.hpp"
#include "runtime/os/windows/export_stubs.hpp"
#include "runtime/process_state.hpp"
#include "runtime/report/report.hpp"

namespace cuguard::route {
namespace {

// Used only inside the loader.
struct Driver {
  std::uintptr_t base = 0;
  std::vector<os::Redirection> redirections;
};

void hook_driver(Driver& driver, const os::Module& module) {
  for (const EntryPoint& entry : entry_points) {
    if (void* function = os::find_export(module, entry.symbol)) {
      driver.redirections.push_back({entry.symbol, function, hook_for(entry, function)});
    }
  }
  if (driver.redirections.empty()) return;
  driver.base = module.base;
  if (!os::redirect_exports(module, driver.redirections)) {
    // Seeing only some of the calls would make live handles look dead.
    driver.redirections.clear();
    return report_trouble("the exports of nvcuda.dll cannot be redirected: running unguarded");
  }
  os::redirect_imports_everywhere(driver.redirections);
}

}  // namespace

// What nvcuda.dll looks up in the driver's other libraries is left alone.
void hook_driver_calls(const os::Module& module) {
  Driver& driver = process_state<Driver>();
  if (driver.base == 0 && os::has_file_name(module, os::driver_file_name)) {
    hook_driver(driver, module);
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
