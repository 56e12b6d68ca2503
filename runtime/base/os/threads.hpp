// What cuguard needs when its code runs on one of the host's threads.
#pragma once

#include <cstdint>

#include "runtime/base/os/process.hpp"

namespace cuguard::os {

// While one lives this thread cannot be cancelled, and afterwards errno is as it was.
class Undisturbed {
 public:
  Undisturbed();
  ~Undisturbed();
  Undisturbed(const Undisturbed&) = delete;
  Undisturbed& operator=(const Undisturbed&) = delete;

 private:
  KeepLastError last_error_;
  [[maybe_unused]] int cancel_state_ = 0;
};

// The thread that the process started with.
std::uint32_t first_thread_id();

// Whether this thread is inside Windows' loader, as in DllMain. No thread can start or end until it
// leaves, and at exit the others are dead. Async-signal-safe.
bool holds_loader_lock();

}  // namespace cuguard::os
