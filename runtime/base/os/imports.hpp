// What a loaded module takes from other modules and offers them.
#pragma once

#include <span>
#include <string_view>

#include "runtime/base/os/modules.hpp"

namespace cuguard::os {

bool imports_name_starting(const Module& module, std::string_view prefix);
bool exports_name_starting(const Module& module, std::string_view prefix);

struct Redirection {
  const char* name;
  const void* original;
  void* replacement;
};

// Sends a module's calls of these imported functions to their replacements. Safe while other
// threads make those calls, and does nothing the second time.
void redirect_imports(const Module& module, std::span<const Redirection> redirections);

inline void redirect_imports_everywhere(std::span<const Redirection> redirections) {
  find_module([&](const Module& module) {
    redirect_imports(module, redirections);
    return false;
  });
}

// Makes every lookup of these exports find their replacements, and redirects the imports that are
// bound to them already. On Windows each replacement becomes the address of a stub that jumps to
// it. Returns false, with nothing changed, if the system forbids it.
bool redirect_exports(const Module& module, std::span<Redirection> redirections);

}  // namespace cuguard::os
