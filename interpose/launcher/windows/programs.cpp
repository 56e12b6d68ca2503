#include "interpose/launcher/programs.hpp"

#include <fcntl.h>
#include <io.h>

#include <cstdio>
#include <utility>

#include "interpose/launcher/commands.hpp"
#include "interpose/launcher/windows/command_line.hpp"
#include "runtime/base/os/windows/injection.hpp"

namespace cuguard::launcher::os {
namespace {
namespace fs = std::filesystem;
namespace windows = cuguard::os;

std::wstring library_to_inject;
UINT first_code_page = 0;

// The console is shared, so its code page is put back before another program runs, and at exit.
void restore_console() {
  if (first_code_page != 0) SetConsoleOutputCP(std::exchange(first_code_page, 0));
}

// Makes the standard streams carry bytes unchanged, and the console show them as UTF-8.
[[gnu::constructor]] void use_utf8_streams() {
  for (FILE* stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
  first_code_page = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  std::atexit(restore_console);
}

Failure failure_to_run(const Command& command) {
  const std::error_code cause = windows::last_error();
  const bool missing =
      cause.value() == ERROR_FILE_NOT_FOUND || cause.value() == ERROR_PATH_NOT_FOUND;
  return Failure("cannot run '" + command[0] + "': " + cause.message(),
                 missing ? Failure::not_found : Failure::cannot_execute);
}

// Searches as cmd.exe does. CreateProcess would look in this command's own folder first.
std::wstring find_program(const std::string& program) {
  std::wstring name = windows::to_wide(program);
  const bool skips_current = NeedCurrentDirectoryForExePathW(name.c_str()) == FALSE;
  const std::wstring folders =
      (skips_current ? L"" : L".;") + windows::to_wide(variable("PATH").value_or(""));
  const bool has_folder = fs::path(name).has_parent_path();
  // A name such as python3.12 seems to have an extension.
  for (const std::wstring& file : {name + L".exe", name}) {
    std::wstring found = windows::text_from([&](wchar_t* to, DWORD size) {
      return SearchPathW(has_folder ? L"." : folders.c_str(), file.c_str(), nullptr, size, to,
                         nullptr);
    });
    if (!found.empty()) return found;
  }
  return name;
}

void inject(const PROCESS_INFORMATION& child, const std::string& program) {
  if (library_to_inject.empty()) return;
  switch (windows::inject(child.hProcess, child.hThread, library_to_inject, {})) {
    case windows::Injection::done:
      return;
    case windows::Injection::other_architecture:
      return complain("'" + program + "' runs unguarded: it is not an x64 program");
    case windows::Injection::failed:
      return complain("'" + program + "' runs unguarded: " + windows::last_error().message());
  }
}

// The child dies with this process, even if this one is killed outright. Its own children do not.
windows::Handle tie_to_this_process(HANDLE child) {
  windows::Handle job = windows::own(CreateJobObjectW(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
                                            JOB_OBJECT_LIMIT_BREAKAWAY_OK |
                                            JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK;
  SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits);
  AssignProcessToJobObject(job.get(), child);
  return job;
}

// Runs the command to its end, with these as its standard input, output and error.
Outcome run(const Command& command, const std::array<HANDLE, 3>& streams, void (*once_started)()) {
  // This also passes on the window's state, and the C runtime's further descriptors.
  STARTUPINFOW start;
  GetStartupInfoW(&start);
  start.dwFlags |= STARTF_USESTDHANDLES;
  start.lpReserved = start.lpTitle = nullptr;
  start.hStdInput = streams[0];
  start.hStdOutput = streams[1];
  start.hStdError = streams[2];
  for (HANDLE stream : streams) {
    SetHandleInformation(stream, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
  }
  std::wstring line = command_line_for(command);
  PROCESS_INFORMATION child;
  if (CreateProcessW(find_program(command[0]).c_str(), line.data(), nullptr, nullptr, TRUE,
                     CREATE_SUSPENDED, nullptr, nullptr, &start, &child) == FALSE) {
    throw failure_to_run(command);
  }
  const windows::Handle process(child.hProcess);
  const windows::Handle thread(child.hThread);
  const windows::Handle job = tie_to_this_process(process.get());
  inject(child, command[0]);
  once_started();
  ResumeThread(thread.get());
  WaitForSingleObject(process.get(), INFINITE);
  DWORD status = Failure::own;
  GetExitCodeProcess(process.get(), &status);
  return {.status = static_cast<int>(status)};
}

// The program shares the console, and so gets each event itself. For a close, log-off or shutdown,
// Windows ends this process once the handler returns, and the job object would kill the program.
BOOL leave_event_to_program(DWORD event) {
  if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) Sleep(INFINITE);
  return TRUE;
}

void leave_console_to_program() {
  restore_console();
  SetConsoleCtrlHandler(leave_event_to_program, TRUE);
  // Whoever is at the other end of a pipe must see it close when the program closes it.
  std::fclose(stdin);
  if (GetStdHandle(STD_OUTPUT_HANDLE) != GetStdHandle(STD_ERROR_HANDLE)) std::fclose(stdout);
}

}  // namespace

fs::path injectable_path(const fs::path& library) { return library; }

void inject_into_programs(const fs::path& library) {
  library_to_inject = fs::absolute(library).make_preferred();
  set_variable(windows::library_variable, windows::to_utf8(library_to_inject));
}

// The kind of a program is known only once its process exists, and inject() names it then.
std::optional<std::string> obstacle_to_injection(const std::string&) { return std::nullopt; }

// Windows cannot replace a process's program.
void become(const Command& command) { end_like(supervise(command)); }

Outcome supervise(const Command& command) {
  std::fflush(nullptr);
  return run(command,
             {GetStdHandle(STD_INPUT_HANDLE), GetStdHandle(STD_OUTPUT_HANDLE),
              GetStdHandle(STD_ERROR_HANDLE)},
             leave_console_to_program);
}

Outcome run_quietly(const Command& command) {
  const windows::Handle nowhere =
      windows::open_file("NUL", GENERIC_READ | GENERIC_WRITE, OPEN_EXISTING);
  return run(command, {nowhere.get(), nowhere.get(), nowhere.get()}, [] {});
}

void end_like(Outcome outcome) { std::exit(outcome.status); }

}  // namespace cuguard::launcher::os
