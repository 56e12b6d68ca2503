// Getting the library into a process that has been created and has not yet run. Both the command
// and the library do this.
#pragma once

#include <string>
#include <vector>

#include "runtime/base/os/windows/system.hpp"

namespace cuguard::os {

// Set by the command. Its absence tells a child that its environment was made from scratch.
inline constexpr const char* library_variable = "UNDER_CUGUARD";

enum class Injection {
  done,
  other_architecture,
  failed,
};

// `thread` is the process's first, and is suspended. Whatever the result, the process can run. The
// second time for one process does nothing. `note` is a list of NAME=value entries, which is put in
// shared memory for the child's read_note_from_parent().
Injection inject(HANDLE process, HANDLE thread, const std::wstring& library,
                 const std::vector<std::string>& note);

std::vector<std::string> read_note_from_parent();

}  // namespace cuguard::os
