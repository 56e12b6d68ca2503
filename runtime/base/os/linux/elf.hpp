// Reading the dynamic tables of loaded ELF modules.
#pragma once

#include <link.h>

#include "runtime/base/os/modules.hpp"

namespace cuguard::os {

// What the module exports as `name`, or null.
const ElfW(Sym) * find_symbol(const Module& module, const char* name);

// The first export of that name among the modules loaded after cuguard, or else the last before it.
// Takes the loader's lock.
void* find_next_export(const char* name);

// The value of a dynamic tag, or 0.
ElfW(Xword) dynamic_value(const Module& module, ElfW(Sxword) tag);

// The table that a dynamic tag points to, or null.
template <class Entry>
const Entry* dynamic_table(const Module& module, ElfW(Sxword) tag) {
  const ElfW(Xword) value = dynamic_value(module, tag);
  if (value == 0) return nullptr;
  // The loader relocates these in place, except where the section is read-only, as in the vDSO.
  return reinterpret_cast<const Entry*>(value < module.base ? module.base + value : value);
}

}  // namespace cuguard::os
