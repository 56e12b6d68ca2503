// Windows gives a program one line of text. It is split and quoted by the rules of Microsoft's C
// runtime.
#pragma once

#include "interpose/launcher/programs.hpp"

namespace cuguard::launcher::os {

// If `command` is the tail of this process's own command line, that tail is passed on as it was
// typed, because programs such as cmd.exe have quoting rules of their own.
std::wstring command_line_for(const Command& command);

}  // namespace cuguard::launcher::os
