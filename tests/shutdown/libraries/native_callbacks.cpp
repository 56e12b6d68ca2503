// Callbacks that know nothing of Python, ways to order threads without it, and a way to call the
// driver from an exit handler.
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "call.hpp"
#include "tests/support/log.hpp"

namespace {

enum Latch : std::uint8_t { go_on, started, exiting, ended };

std::array<std::atomic<bool>, ended + 1> latch_is_open{};
std::vector<Call>& exit_calls = *new std::vector<Call>;

bool main_thread_sleeps() {
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status);
  return status.find(") S ") != std::string::npos;
}

}  // namespace

extern "C" {

void write_line(const char* line) { dprintf(STDOUT_FILENO, "%s\n", line); }

void sleep_microseconds(std::uintptr_t count) { usleep(count); }

void sleep_and_tell(std::uintptr_t count) {
  write_line(usleep(count) == 0 ? "slept" : "interrupted");
}

void open_latch(std::uintptr_t latch) { latch_is_open.at(latch) = true; }

void wait_for_latch(std::uintptr_t latch) {
  while (!latch_is_open.at(latch)) usleep(200);
}

// Stands for slow work. It ends early once `go_on` opens or cuguard has reported.
void linger(std::uintptr_t milliseconds) {
  using std::chrono::steady_clock;
  const auto end = steady_clock::now() + std::chrono::milliseconds(milliseconds);
  while (!latch_is_open[go_on] && !has_reported() && steady_clock::now() < end) usleep(1000);
}

// The way out for a host that deadlocks.
void die_once_reported() {
  std::thread([] {
    while (!has_reported()) usleep(20'000);
    std::raise(SIGKILL);
  }).detach();
}

void forward(const Call* call) { (*call)(); }

void start_then_linger(std::uintptr_t milliseconds) {
  open_latch(started);
  linger(milliseconds);
}

// Lasts until `go_on` opens, unless the shutdown stops to wait before that. Then it takes longer
// than cuguard gives to native code.
void linger_into_shutdown() {
  open_latch(started);
  while (!latch_is_open[go_on] && !(latch_is_open[exiting] && main_thread_sleeps())) usleep(200);
  linger(150);
}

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
