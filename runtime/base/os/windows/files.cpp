#include "runtime/base/os/files.hpp"

#include <filesystem>

#include "runtime/base/os/windows/system.hpp"

namespace cuguard::os {
namespace {

std::error_code write_composed(HANDLE file, Compose compose) {
  DWORD mode = 0;
  DWORD written = 0;
  if (GetConsoleMode(file, &mode) != FALSE) {
    const std::wstring text = to_wide(compose((mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0));
    const auto size = static_cast<DWORD>(text.size());
    const bool done = WriteConsoleW(file, text.data(), size, &written, nullptr) != FALSE;
    return done ? std::error_code() : last_error();
  }
  for (std::string_view rest = compose(false); !rest.empty(); rest.remove_prefix(written)) {
    const auto size = static_cast<DWORD>(rest.size());
    if (WriteFile(file, rest.data(), size, &written, nullptr) == FALSE) return last_error();
    if (written == 0) return std::make_error_code(std::errc::no_buffer_space);
  }
  return {};
}

// A copy, because a host that captures its standard error closes the original.
constinit HANDLE first_standard_error = nullptr;

[[gnu::constructor(101)]] void remember_standard_error() {
  HANDLE original = GetStdHandle(STD_ERROR_HANDLE);
  if (original == nullptr || original == INVALID_HANDLE_VALUE) return;
  DuplicateHandle(GetCurrentProcess(), original, GetCurrentProcess(), &first_standard_error, 0,
                  FALSE, DUPLICATE_SAME_ACCESS);
}

}  // namespace

std::string working_directory() {
  return to_utf8(text_from([](wchar_t* to, DWORD size) { return GetCurrentDirectoryW(size, to); }));
}

std::string resolve_path(const std::string& directory, const std::string& path) {
  return to_utf8((std::filesystem::path(to_wide(directory)) / to_wide(path)).native());
}

std::error_code read_file(const std::string& path, std::size_t limit, std::string& contents) {
  const Handle file = open_file(path, GENERIC_READ, OPEN_EXISTING);
  if (!file) return last_error();
  constexpr DWORD step = 16384;
  DWORD count = step;
  for (contents.clear(); contents.size() <= limit && count != 0;) {
    const std::size_t size = contents.size();
    contents.resize(size + step);
    const bool failed = ReadFile(file.get(), &contents[size], step, &count, nullptr) == FALSE;
    if (failed && GetLastError() != ERROR_BROKEN_PIPE) return last_error();
    contents.resize(size + count);
  }
  return {};
}

void pin_if_descriptor(std::string_view) {}

std::error_code append_to_file(const std::string& path, Compose compose) {
  // With no other right to write, each write goes to the end, whoever else is writing.
  const Handle file = open_file(path, FILE_APPEND_DATA, OPEN_ALWAYS);
  return file ? write_composed(file.get(), compose) : last_error();
}

void write_to_standard_error(Compose compose) {
  // A program with windows starts without one, and may open a console later.
  HANDLE file =
      first_standard_error != nullptr ? first_standard_error : GetStdHandle(STD_ERROR_HANDLE);
  if (write_composed(file, compose)) OutputDebugStringW(to_wide(compose(false)).c_str());
}

}  // namespace cuguard::os
