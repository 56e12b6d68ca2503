#include "interpose/launcher/windows/command_line.hpp"

#include <algorithm>
#include <cwchar>

#include "interpose/launcher/system.hpp"
#include "runtime/base/os/windows/system.hpp"

namespace cuguard::launcher::os {
namespace {

using cuguard::os::to_utf8;
using cuguard::os::to_wide;

constexpr const wchar_t* blanks = L" \t";

bool ends_argument(wchar_t letter, bool quoted) {
  return letter == 0 || (!quoted && std::wcschr(blanks, letter) != nullptr);
}

std::wstring take_argument(const wchar_t*& next) {
  std::wstring argument;
  for (bool quoted = false; !ends_argument(*next, quoted);) {
    const std::size_t slashes = std::wcsspn(next, L"\\");
    if (next[slashes] != '"') {
      const std::size_t plain = std::max<std::size_t>(slashes, 1);
      argument.append(next, plain);
      next += plain;
      continue;
    }
    argument.append(slashes / 2, '\\');
    next += slashes + 1;
    if (slashes % 2 == 1) {
      argument += '"';
    } else if (quoted && *next == '"') {
      argument += *next++;
    } else {
      quoted = !quoted;
    }
  }
  return argument;
}

std::wstring quote(const std::string& argument) {
  std::wstring quoted = L"\"";
  std::size_t slashes = 0;
  for (const wchar_t letter : to_wide(argument)) {
    if (letter == '"') quoted.append(slashes + 1, '\\');
    quoted += letter;
    slashes = letter == '\\' ? slashes + 1 : 0;
  }
  return quoted.append(slashes, '\\') + L'"';
}

struct Argument {
  std::string text;
  const wchar_t* start;  // in the command line
};

// This process's arguments, without its name.
std::vector<Argument> own_arguments() {
  const wchar_t* next = GetCommandLineW();
  // In the program's name a backslash is only a backslash.
  for (bool quoted = false; !ends_argument(*next, quoted); ++next) quoted ^= *next == '"';
  std::vector<Argument> arguments;
  while (*(next += std::wcsspn(next, blanks)) != 0) {
    const wchar_t* start = next;
    arguments.push_back({to_utf8(take_argument(next)), start});
  }
  return arguments;
}

// Windows' shells leave wildcards to the program. An argument that matches no file stays as it is.
void add_matches(const std::string& argument, std::vector<std::string>& matches) {
  const std::filesystem::path pattern = to_wide(argument);
  WIN32_FIND_DATAW file;
  const bool is_wild = !argument.starts_with('-') && argument.find_first_of("*?") != argument.npos;
  HANDLE search = is_wild ? FindFirstFileW(pattern.c_str(), &file) : INVALID_HANDLE_VALUE;
  if (search == INVALID_HANDLE_VALUE) return matches.push_back(argument);
  const std::size_t earlier_matches = matches.size();
  do {
    if ((file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) continue;
    matches.push_back((pattern.parent_path() / file.cFileName).string());
  } while (FindNextFileW(search, &file) != FALSE);
  FindClose(search);
  if (matches.size() == earlier_matches) matches.push_back(argument);
}

}  // namespace

// Not main's argv, which has lost the characters that the system's code page lacks.
std::vector<std::string> arguments(int, char**) {
  std::vector<std::string> texts;
  for (const Argument& argument : own_arguments()) {
    const bool may_name_logs = !texts.empty() && texts[0] == "report";
    may_name_logs ? add_matches(argument.text, texts) : texts.push_back(argument.text);
  }
  return texts;
}

std::wstring command_line_for(const Command& command) {
  const std::vector<Argument> arguments = own_arguments();
  if (command.size() <= arguments.size()) {
    const auto tail = arguments.end() - std::ssize(command);
    const auto same = [](const std::string& text, const Argument& argument) {
      return text == argument.text;
    };
    if (std::equal(command.begin(), command.end(), tail, same)) return tail->start;
  }
  std::wstring line;
  for (const std::string& argument : command) line += (line.empty() ? L"" : L" ") + quote(argument);
  return line;
}

}  // namespace cuguard::launcher::os
