// A library that gets closed.
#include <unistd.h>

#include <cstdio>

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

struct Step {
  void (*function)(void*);
  void* argument;
};

void step_then_write(const Step* step) {
  step->function(step->argument);
  write_line("ran");
}

void call_when_closed(void (*function)(void*), void* argument) {
  last_act.function = function;
  last_act.argument = argument;
}

}  // extern "C"
