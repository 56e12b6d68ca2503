#pragma once

#include "runtime/os/windows/system.hpp"

namespace cuguard::os {

// Others stay free to read, write and delete the file, and children do not inherit it.
inline Handle open_file(const std::string& path, DWORD rights, DWORD disposition) {
  constexpr DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  return own(CreateFileW(to_wide(path).c_str(), rights, sharing, nullptr, disposition,
                         FILE_ATTRIBUTE_NORMAL, nullptr));
}

}  // namespace cuguard::os
