// The ways in which a process ends. DllMain is not told the status, so it is noted on the way.
#include <array>
#include <cstdio>
#include <optional>

#include "interpose/windows/route.hpp"
#include "runtime/base/os/windows/exit.hpp"
#include "runtime/base/process_state.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/report/report.hpp"
#include "runtime/stacks/stack_depot.hpp"

namespace cuguard::route {
namespace {

constinit std::optional<int> exit_status;
constinit std::atomic<bool> leaves_at_once{false};

// finish_reporting_at_once() keeps only 8 bits of a status, and Windows has 32.
int finish_at_once(int status) {
  const int wanted = finish_reporting_at_once(status != 0 ? 1 : 0);
  return status != 0 ? status : wanted;
}

// Leaks are reported under the loader's lock, where no PDB can be read.
void read_symbols_ahead() try {
  const Settings* loaded = existing_settings();
  auto* stacks = existing_process_state<StackDepot>();
  if (loaded == nullptr || !loaded->leak_check || stacks == nullptr) return;
  os::Symbolizer symbolizer;
  for (const StoredFrame* frame : stacks->all_frames()) {
    if (frame->module != nullptr) symbolizer.frames_at(*frame->module, frame->position);
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): frames will lack their names
}

void exit_process(int status) {
  if (!leaves_at_once) read_symbols_ahead();
  os::stop_other_threads_at_safe_points(status);
  exit_status = status;
  SystemHook<exit_process>::original(status);
}

NTSTATUS terminate_process(HANDLE process, NTSTATUS status) {
  // A negative status is a crash handler's, which may have stopped threads that hold our locks.
  if (process != nullptr && GetProcessId(process) == GetCurrentProcessId() && status >= 0) {
    status = finish_at_once(status);
  }
  return SystemHook<terminate_process>::original(process, status);
}

// _exit, in each of the two C runtimes.
constexpr std::array c_runtimes{"ucrtbase.dll", "msvcrt.dll"};
constinit std::array<void (*)(int), c_runtimes.size()> quick_exits{};

template <std::size_t runtime>
void quick_exit(int status) {
  leaves_at_once = true;
  quick_exits[runtime](status);
}

template <std::size_t runtime>
void hook_quick_exit(const os::Module& module) {
  const bool is_runtime = os::has_file_name(module, c_runtimes[runtime]);
  if (is_runtime) {
    quick_exits[runtime] = reinterpret_cast<void (*)(int)>(os::find_export(module, "_exit"));
  }
  const std::array redirection{os::Redirection{"_exit",
                                               reinterpret_cast<void*>(quick_exits[runtime]),
                                               reinterpret_cast<void*>(quick_exit<runtime>)}};
  if (is_runtime) return os::redirect_imports_everywhere(redirection);
  os::redirect_imports(module, redirection);
}

}  // namespace

void hook_exits(const os::Module& module) {
  using Exit = SystemHook<exit_process>;
  os::redirect_imports(module, std::array{Exit::of("RtlExitUserProcess"),
                                          Exit::of("RtlExitUserProcess", "ExitProcess"),
                                          SystemHook<terminate_process>::of("NtTerminateProcess")});
  hook_quick_exit<0>(module);
  hook_quick_exit<1>(module);
}

void finish_process() {
  // There is no status if the last thread simply ended. The handlers never replace a 1.
  const int status = exit_status.value_or(1);
  const int wanted = leaves_at_once ? finish_at_once(status) : os::run_exit_handlers(status);
  if (wanted == status) return;
  std::fflush(nullptr);  // NtTerminateProcess skips the flush that msvcrt.dll does later
  NtTerminateProcess(GetCurrentProcess(), wanted);
}

}  // namespace cuguard::route
