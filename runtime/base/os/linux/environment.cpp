#include "runtime/base/os/environment.hpp"

#include <unistd.h>

#include <cstdlib>
#include <mutex>

#include "runtime/base/os/linux/host_calls.hpp"
#include "runtime/base/os/process.hpp"

namespace cuguard::os {
namespace {

constinit std::mutex lock;
constinit thread_local int lock_depth = 0;  // an allocator that setenv calls may set variables
constinit std::atomic<std::uintptr_t> version{1};

[[gnu::constructor]] void unlock_in_forked_child() {
  run_in_forked_child([] { std::construct_at(&lock); });
}

struct EnvironmentLock {
  EnvironmentLock() {
    if (lock_depth++ == 0) lock.lock();
  }
  ~EnvironmentLock() {
    if (--lock_depth == 0) lock.unlock();
  }
};

}  // namespace

int change_environment(absl::FunctionRef<int()> change) {
  const EnvironmentLock writing;
  ++version;
  return change();
}

std::vector<std::string> environment() {
  const EnvironmentLock reading;
  std::vector<std::string> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    entries.emplace_back(*entry);
  }
  return entries;
}

// The value stays valid after the lock is released, because glibc never frees one.
const char* environment_variable(const char* name) {
  const EnvironmentLock reading;
  return std::getenv(name);
}

const char* WatchedVariable::value() {
  if (const std::uintptr_t now = version; now != version_) [[unlikely]] {
    version_ = now;
    value_ = environment_variable(name_);
  }
  return value_;
}

}  // namespace cuguard::os
