// The process's environment block, in UTF-8. Each C runtime keeps only a copy of it.
#pragma once

#include <algorithm>
#include <cwchar>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/os/windows/system.hpp"

namespace cuguard::os {

inline bool is_setting(std::string_view entry) {
  return entry.starts_with("CUGUARD_") || entry.starts_with("CUDA_PYTHON_STREAM_");
}

// NAME=value entries. Windows ignores the case of names, so those of settings are in capitals.
inline std::vector<std::string> read_environment() {
  const std::unique_ptr<wchar_t, decltype(&FreeEnvironmentStringsW)> block(GetEnvironmentStringsW(),
                                                                           FreeEnvironmentStringsW);
  std::vector<std::string> entries;
  for (wchar_t* next = block.get(); next != nullptr && *next != 0; next += std::wcslen(next) + 1) {
    std::string entry = to_utf8(next);
    std::string capitals = entry;
    std::transform(entry.begin(), std::ranges::find(entry, '='), capitals.begin(),
                   [](char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 32) : c; });
    entries.push_back(std::move(is_setting(capitals) ? capitals : entry));
  }
  return entries;
}

inline std::optional<std::string> read_variable(std::string_view name) {
  const std::wstring wide_name = to_wide(name);
  if (GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0) == 0) return std::nullopt;
  return to_utf8(text_from([&](wchar_t* to, DWORD size) {
    return GetEnvironmentVariableW(wide_name.c_str(), to, size);
  }));
}

}  // namespace cuguard::os
