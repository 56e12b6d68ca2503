// This process, its threads and its clock.
#pragma once

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <functional>

namespace cuguard::os {

std::uint32_t process_id();
// Async-signal-safe, and cached.
std::uint32_t thread_id();

// Monotonic and cheap, but it advances only every few milliseconds.
std::uint64_t coarse_nanoseconds();

void run_in_forked_child(void (*function)());

// Starts a detached thread that takes none of the host's signals. Throws std::system_error.
void start_thread(const char* name, std::function<void()> body);

// Sleeps while `variable` holds `value`, and may wake early. Both are async-signal-safe.
void wait_for_change(const std::atomic<std::uint32_t>& variable, std::uint32_t value,
                     std::chrono::milliseconds limit);
void wake_waiters(const std::atomic<std::uint32_t>& variable);

// Puts back errno (and on Windows the last error) when it goes out of scope.
class KeepLastError {
 public:
  KeepLastError() { save(); }
  ~KeepLastError() { restore(); }
  KeepLastError(const KeepLastError&) = delete;
  KeepLastError& operator=(const KeepLastError&) = delete;

  void save();
  void restore() const;

 private:
  int& errno_of_thread_ = errno;  // finding it is a call into the C library
  int errno_value_ = 0;
  [[maybe_unused]] std::uint32_t system_error_ = 0;
};

}  // namespace cuguard::os
