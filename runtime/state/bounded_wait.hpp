#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace cuguard {

// Bounds a wait that is made of repeated queries, so that it can never deadlock.
class BoundedWait {
 public:
  // Whether the waiting thread holds the GIL, which a Python callback in the work may need.
  explicit BoundedWait(bool holds_gil) : holds_gil_(holds_gil) {}

  // Why the wait must stop now, or nothing.
  std::optional<std::string> obstacle();
  // Between two queries.
  void pause() const;

 private:
  using Clock = std::chrono::steady_clock;

  bool holds_gil_;
  Clock::time_point began_ = Clock::now();
  Clock::time_point gil_last_unwanted_ = began_;
};

}  // namespace cuguard
