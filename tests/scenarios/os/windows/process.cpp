#include <windows.h>

#include <filesystem>
#include <memory>
#include <mutex>
#include <stdexcept>

#include "policy/utf8_path.hpp"
#include "tests/scenarios/os/os.hpp"

extern "C" int __wgetmainargs(int* count, wchar_t*** words, wchar_t*** variables, int expand,
                              int* startup);

namespace scenarios::os {
namespace {

namespace fs = std::filesystem;

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

constexpr DWORD status_of_abort = 3;

// A crash ends the process with the exception's code, and with no dialog or debugger.
[[gnu::constructor]] void crash_quietly() {
  SetUnhandledExceptionFilter(
      [](EXCEPTION_POINTERS*) -> LONG { return EXCEPTION_EXECUTE_HANDLER; });
}

// A path converts between UTF-8 and UTF-16, and otherwise leaves its text alone.
std::wstring wide(const std::string& text) { return cuguard::utf8_path(text).wstring(); }
std::string narrow(std::wstring_view text) { return fs::path(text).string(); }

[[noreturn]] void throw_last_error(const std::string& what) {
  const DWORD code = GetLastError();
  throw std::runtime_error(what + ": Windows error " + std::to_string(code));
}

// No file name or scenario name holds a quote or ends in a backslash.
std::wstring command_line(const Command& command) {
  std::string line;
  if (!command.guard_library.empty()) {
    const fs::path launcher =
        cuguard::utf8_path(command.guard_library).replace_filename("cuguard.exe");
    line = '"' + launcher.string() + "\" run -- ";
  }
  for (const std::string& word : command.words) line.append("\"").append(word).append("\" ");
  return wide(line);
}

std::wstring environment_block(const Environment& variables) {
  std::wstring block;
  for (const auto& [name, value] : variables) {
    block.append(wide(name)).append(L"=").append(wide(value)).push_back(L'\0');
  }
  return block;
}

Handle spawn(const Command& command) {
  // One at a time, so that a child inherits no other child's output file.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  SECURITY_ATTRIBUTES inherited{.nLength = sizeof inherited, .bInheritHandle = TRUE};
  HANDLE file = CreateFileW(wide(command.output_file).c_str(), GENERIC_WRITE,
                            FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, &inherited,
                            CREATE_ALWAYS, FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE) throw_last_error(command.output_file);
  const Handle output(file, CloseHandle);

  STARTUPINFOW startup{
      .cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES, .hStdOutput = file, .hStdError = file};
  PROCESS_INFORMATION child{};
  if (CreateProcessW(nullptr, command_line(command).data(), nullptr, nullptr, TRUE,
                     CREATE_UNICODE_ENVIRONMENT, environment_block(command.environment).data(),
                     nullptr, &startup, &child) == 0) {
    throw_last_error(narrow(command_line(command)));
  }
  CloseHandle(child.hThread);
  return {child.hProcess, CloseHandle};
}

}  // namespace

Exit run(const Command& command) {
  const Handle child = spawn(command);
  const auto limit = static_cast<DWORD>(std::chrono::milliseconds(command.timeout).count());
  if (WaitForSingleObject(child.get(), limit) != WAIT_OBJECT_0) {
    TerminateProcess(child.get(), 1);  // The launcher takes its program with it.
    WaitForSingleObject(child.get(), INFINITE);
    return {Exit::timed_out};
  }
  DWORD code = 0;
  GetExitCodeProcess(child.get(), &code);
  const int status = static_cast<int>(code);
  if (code == EXCEPTION_ACCESS_VIOLATION || code == EXCEPTION_IN_PAGE_ERROR) {
    return {Exit::faulted, status};
  }
  if (code == status_of_abort) return {Exit::aborted, status};
  return {status < 0 ? Exit::killed : Exit::returned, status};
}

// Those of main have lost every letter that the system's code page lacks.
std::vector<std::string> arguments(int, char**) {
  int count = 0, startup = 0;
  wchar_t **words = nullptr, **variables = nullptr;
  __wgetmainargs(&count, &words, &variables, 0, &startup);
  std::vector<std::string> result;
  for (int index = 1; index < count; ++index) result.push_back(narrow(words[index]));
  return result;
}

Environment environment() {
  const std::unique_ptr<wchar_t, decltype(&FreeEnvironmentStringsW)> block(GetEnvironmentStringsW(),
                                                                           FreeEnvironmentStringsW);
  Environment variables;
  for (std::wstring_view entry = block.get(); !entry.empty(); entry = entry.end() + 1) {
    // The name of a drive's current folder starts with the sign.
    const std::size_t equals = entry.find(L'=', 1);
    variables[narrow(entry.substr(0, equals))] = narrow(entry.substr(equals + 1));
  }
  return variables;
}

bool heap_reissues_in_order() { return false; }

unsigned thread_id() { return GetCurrentThreadId(); }

}  // namespace scenarios::os
