// cuguard's own list of the loaded modules. Asking the loader means waiting for its lock, whose
// holder may be running Python in a dl_iterate_phdr callback and waiting for the caller's GIL.
#pragma once

#include <link.h>

#include <span>
#include <vector>

#include "runtime/base/os/imports.hpp"

namespace cuguard::os {

// Never freed, so that readers need no lock.
struct ListedModule {
  Module module;
  std::span<const ElfW(Phdr)> segments;
  std::uintptr_t first_dynamic_tag;  // if it reads differently now, the module has been unmapped
  ListedModule* older;  // links all entries ever made, so that a leak checker can reach them
  std::atomic<const std::vector<Redirection>*> redirected_exports{nullptr};
  std::atomic<ListedModule*> next{nullptr};
};

// Call it when the loader has just loaded or unloaded something.
void update_module_list();

// The first in load order that `matches`. It takes no lock, so a module may be unmapped meanwhile.
ListedModule* find_listed_module(absl::FunctionRef<bool(const ListedModule&)> matches);

}  // namespace cuguard::os
