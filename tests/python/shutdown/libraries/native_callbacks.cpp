// Callbacks that know nothing of Python, and a way to call the driver from an exit handler.
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

struct Call {
  void (*function)(void*, void*, void*);
  void* arguments[3];

  void operator()() const { function(arguments[0], arguments[1], arguments[2]); }
};

std::atomic<bool> latch_is_open{false};
std::vector<Call>& exit_calls = *new std::vector<Call>;

}  // namespace

extern "C" {

void write_line(const char* line) { dprintf(STDOUT_FILENO, "%s\n", line); }

void sleep_microseconds(std::uintptr_t count) { usleep(count); }

void open_latch() { latch_is_open = true; }

void wait_for_latch() {
  while (!latch_is_open) usleep(200);
}

void forward(const Call* call) { (*call)(); }

// The calls are made in the order given, after Py_Finalize and before the driver's own handlers.
void call_at_exit(const Call* call) {
  if (exit_calls.empty()) {
    std::atexit([] {
      for (const Call& each : exit_calls) each();
    });
  }
  exit_calls.push_back(*call);
}

}  // extern "C"
