#include "runtime/base/os/modules.hpp"

#include "runtime/base/os/windows/export_stubs.hpp"
#include "runtime/base/os/windows/module_list.hpp"

namespace cuguard::os {

std::optional<Module> module_of(const void* address) {
  return find_module([&](const Module& module) { return module.contains(address); });
}

void* find_export(const Module& module, const char* name) {
  return behind_export_stub(Image{module.base}.exported(name));
}

void* find_export(const char* name) {
  void* found = nullptr;
  find_module([&](const Module& module) { return (found = find_export(module, name)) != nullptr; });
  return found;
}

bool is_driver(const Module& module) { return has_file_name(module, driver_file_name); }

void* find_driver_function(const char* name) {
  void* found = nullptr;
  find_module([&](const Module& module) {
    if (is_driver(module)) found = find_export(module, name);
    if (found != nullptr) driver_in_use = module.base;
    return found != nullptr;
  });
  return found;
}

}  // namespace cuguard::os
