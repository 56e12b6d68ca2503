// Windows gives a program one line of text. These follow the rules of Microsoft's C runtime.
#pragma once

#include <string>
#include <vector>

#include "interpose/launcher/programs.hpp"

namespace cuguard::launcher::os {

struct Word {
  std::string text;
  const wchar_t* start;  // in the line
};

// This process's arguments, without its name.
std::vector<Word> own_words();

// A command that ends this process's own line is passed on as it was typed, for the sake of
// programs with rules of their own, such as cmd.exe.
std::wstring command_line_for(const Command& command);

}  // namespace cuguard::launcher::os
