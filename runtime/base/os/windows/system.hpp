// Windows' headers, the functions of ntdll that they leave out, and wrappers of Windows' calls.
#pragma once

#include <windows.h>
#include <winternl.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

extern "C" {
NTSYSAPI BOOLEAN NTAPI RtlDllShutdownInProgress();
NTSYSAPI BOOL NTAPI RtlIsCriticalSectionLockedByThread(CRITICAL_SECTION*);
NTSYSAPI NTSTATUS NTAPI NtTerminateProcess(HANDLE, NTSTATUS);
extern IMAGE_DOS_HEADER __ImageBase;  // of the module that this code is linked into
}

namespace cuguard::os {

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

// Takes ownership. The result is empty for both null and INVALID_HANDLE_VALUE.
inline Handle own(HANDLE handle) {
  return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle);
}

inline std::error_code last_error() {
  return {static_cast<int>(GetLastError()), std::system_category()};
}

inline std::wstring to_wide(std::string_view text) {
  std::wstring wide(text.size(), 0);
  const int size = static_cast<int>(text.size());
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes with it
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

inline std::string to_utf8(std::wstring_view wide) {
  std::string text(wide.size() * 3, 0);
  const int size = static_cast<int>(wide.size());
  text.resize(
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes with it
      WideCharToMultiByte(CP_UTF8, 0, wide.data(), size, text.data(), size * 3, nullptr, nullptr));
  return text;
}

// Others stay free to read, write and delete the file, and children do not inherit it.
inline Handle open_file(const std::string& path, DWORD rights, DWORD disposition) {
  constexpr DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  return own(CreateFileW(to_wide(path).c_str(), rights, sharing, nullptr, disposition,
                         FILE_ATTRIBUTE_NORMAL, nullptr));
}

// For the functions that fill a buffer and return the length, or no less than its size if it is
// too small. Empty on failure.
template <class Fill>
std::wstring text_from(Fill fill) {
  for (std::wstring text(MAX_PATH, 0);;) {
    const DWORD length = fill(text.data(), static_cast<DWORD>(text.size()));
    const bool fits = length < text.size();
    text.resize(fits ? length : 2 * length);
    if (fits) return text;
  }
}

inline std::wstring file_name_of(HMODULE module) {
  return text_from([&](wchar_t* to, DWORD size) { return GetModuleFileNameW(module, to, size); });
}

// The calling thread's environment block. GCC 12 mistakes NtCurrentTeb() for a null dereference.
inline TEB& own_teb() {
  TEB* teb = nullptr;
  asm volatile("mov %%gs:0x30, %0" : "=r"(teb));
  return *teb;
}

inline bool is_setting(std::string_view entry) {
  return entry.starts_with("CUGUARD_") || entry.starts_with("CUDA_PYTHON_STREAM_");
}

// NAME=value entries in UTF-8, from the process's own block, of which a C runtime has only a copy.
// Windows ignores the case of names, so those of settings are given in capitals.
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
