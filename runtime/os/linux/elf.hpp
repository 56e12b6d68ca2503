// Reading the dynamic tables of loaded ELF modules.
#pragma once

#include <link.h>

#include <absl/functional/function_ref.h>

#include "runtime/os/modules.hpp"

namespace cuguard::os {

// Stops when `visit` returns true. The loader's list is locked meanwhile: `visit` must not throw.
void for_each_module(absl::FunctionRef<bool(const Module&)> visit);

// Not strcmp: a sanitizer's strcmp cannot run until the sanitizer has made its own dlsym calls.
inline bool same_text(const char* left, const char* right) {
  for (; *left != 0 && *left == *right; ++left) ++right;
  return *left == *right;
}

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
