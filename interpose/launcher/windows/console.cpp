#include "interpose/launcher/windows/console.hpp"

#include <fcntl.h>
#include <io.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "interpose/launcher/system.hpp"
#include "runtime/base/os/windows/system.hpp"

namespace cuguard::launcher::os {
namespace {

UINT first_code_page = 0;

}  // namespace

void use_utf8_streams() {
  for (FILE* stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
  first_code_page = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  std::atexit(restore_console);
}

void restore_console() {
  if (first_code_page != 0) SetConsoleOutputCP(std::exchange(first_code_page, 0));
}

bool output_takes_colour() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_OUTPUT_HANDLE), &mode) != FALSE &&
         (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0 &&
         variable("NO_COLOR").value_or("").empty();
}

}  // namespace cuguard::launcher::os
