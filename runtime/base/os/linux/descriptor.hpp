#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace cuguard::os {

inline std::error_code last_error() { return {errno, std::generic_category()}; }

// Opening does not wait for the other end of a named pipe. Async-signal-safe.
class Descriptor {
 public:
  Descriptor(const char* path, int flags)
      : number_(static_cast<int>(
            TEMP_FAILURE_RETRY(open(path, flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666)))) {
    if (number_ >= 0) fcntl(number_, F_SETFL, flags);
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }

 private:
  int number_;
};

}  // namespace cuguard::os
