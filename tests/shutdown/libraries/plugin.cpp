// A library that gets closed.
#include <unistd.h>

#include <cstdio>

#include "call.hpp"

namespace {

struct LastAct {
  void (*function)(void*) = nullptr;
  void* argument = nullptr;

  ~LastAct() {
    if (function != nullptr) function(argument);
  }
} last_act;

}  // namespace

extern "C" {

void write_line(const char* line) { dprintf(STDOUT_FILENO, "%s\n", line); }

void step_then_write(const Call* step) {
  (*step)();
  write_line("ran");
}

void call_when_closed(void (*function)(void*), void* argument) {
  last_act.function = function;
  last_act.argument = argument;
}

}  // extern "C"
