#include "interpose/launcher/windows/command_line.hpp"

#include <algorithm>
#include <cwchar>

#include "runtime/base/os/windows/system.hpp"

namespace cuguard::launcher::os {
namespace {

using cuguard::os::to_utf8;
using cuguard::os::to_wide;

constexpr const wchar_t* blanks = L" \t";

bool ends_word(wchar_t letter, bool quoted) {
  return letter == 0 || (!quoted && std::wcschr(blanks, letter) != nullptr);
}

std::wstring take_word(const wchar_t*& next) {
  std::wstring word;
  for (bool quoted = false; !ends_word(*next, quoted);) {
    const std::size_t slashes = std::wcsspn(next, L"\\");
    if (next[slashes] != '"') {
      const std::size_t plain = std::max<std::size_t>(slashes, 1);
      word.append(next, plain);
      next += plain;
      continue;
    }
    word.append(slashes / 2, '\\');
    next += slashes + 1;
    if (slashes % 2 == 1) {
      word += '"';
    } else if (quoted && *next == '"') {
      word += *next++;
    } else {
      quoted = !quoted;
    }
  }
  return word;
}

std::wstring quote(const std::string& word) {
  std::wstring quoted = L"\"";
  std::size_t slashes = 0;
  for (const wchar_t letter : to_wide(word)) {
    if (letter == '"') quoted.append(slashes + 1, '\\');
    quoted += letter;
    slashes = letter == '\\' ? slashes + 1 : 0;
  }
  return quoted.append(slashes, '\\') + L'"';
}

}  // namespace

std::vector<Word> own_words() {
  const wchar_t* next = GetCommandLineW();
  // In the program's name a backslash is only a backslash.
  for (bool quoted = false; !ends_word(*next, quoted); ++next) quoted ^= *next == '"';
  std::vector<Word> words;
  while (*(next += std::wcsspn(next, blanks)) != 0) {
    const wchar_t* start = next;
    words.push_back({to_utf8(take_word(next)), start});
  }
  return words;
}

std::wstring command_line_for(const Command& command) {
  const std::vector<Word> words = own_words();
  if (command.size() <= words.size()) {
    const auto tail = words.end() - std::ssize(command);
    const auto same = [](const std::string& text, const Word& word) { return text == word.text; };
    if (std::equal(command.begin(), command.end(), tail, same)) return tail->start;
  }
  std::wstring line;
  for (const std::string& word : command) line += (line.empty() ? L"" : L" ") + quote(word);
  return line;
}

}  // namespace cuguard::launcher::os
