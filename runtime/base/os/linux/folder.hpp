#pragma once

#include <dirent.h>
#include <sys/syscall.h>

#include <array>

#include "runtime/base/os/linux/descriptor.hpp"

namespace cuguard::os {

// Calls `visit` with each name in the folder. Async-signal-safe, unlike opendir, which allocates.
template <class Visit>
void for_each_name(const Descriptor& folder, Visit visit) {
  alignas(dirent64) std::array<char, 2048> buffer;
  for (long size = 0;
       (size = syscall(SYS_getdents64, folder.number(), buffer.data(), buffer.size())) > 0;) {
    for (long offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&buffer[offset]);
      visit(&entry->d_name[0]);
      offset += entry->d_reclen;
    }
  }
}

}  // namespace cuguard::os
