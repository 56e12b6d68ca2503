// Following child processes. CreateProcess and all its relatives end in NtCreateUserProcess.
#include <array>

#include "interpose/windows/route.hpp"
#include "runtime/base/os/environment.hpp"
#include "runtime/base/os/process.hpp"
#include "runtime/base/os/windows/exit.hpp"
#include "runtime/base/os/windows/injection.hpp"

namespace cuguard::route {
namespace {

void follow(HANDLE process, HANDLE thread) try {
  const os::KeepLastError keep;
  std::vector<std::string> note = os::environment();
  std::erase_if(note, [](const std::string& entry) { return !os::is_setting(entry); });
  note.push_back(os::ancestors_entry());
  os::inject(process, thread, os::to_wide(os::module_of(&__ImageBase)->path), note);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the child runs unguarded
}

NTSTATUS create_process(HANDLE* process, HANDLE* thread, ACCESS_MASK process_rights,
                        ACCESS_MASK thread_rights, void* process_attributes,
                        void* thread_attributes, ULONG process_flags, ULONG thread_flags,
                        void* parameters, void* creation_facts, void* attribute_list) {
  constexpr ULONG suspended = 1;
  const NTSTATUS status = SystemHook<create_process>::original(
      process, thread, process_rights, thread_rights, process_attributes, thread_attributes,
      process_flags, thread_flags, parameters, creation_facts, attribute_list);
  // CreateProcess always asks for a suspended thread, and resumes it itself. Without parameters
  // the child is a copy of this process.
  if (status == 0 && (thread_flags & suspended) != 0 && parameters != nullptr) {
    follow(*process, *thread);
  }
  return status;
}

}  // namespace

void hook_process_creation(const os::Module& module) {
  os::redirect_imports(module, std::array{SystemHook<create_process>::of("NtCreateUserProcess")});
}

}  // namespace cuguard::route
