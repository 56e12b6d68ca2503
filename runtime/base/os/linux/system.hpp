// Wrappers of system calls. All are async-signal-safe.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <system_error>

namespace cuguard::os {

inline std::error_code last_error() { return {errno, std::generic_category()}; }

// Opening does not wait for the other end of a named pipe.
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

// Calls `visit` with each name in the folder. opendir would allocate.
template <class Visit>
void for_each_name(const Descriptor& folder, Visit visit) {
  alignas(dirent64) std::array<char, 2048> buffer;
  for (long size = 0;
       (size = syscall(SYS_getdents64, folder.number(), buffer.data(), buffer.size())) > 0;) {
    for (long offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&buffer[offset]);
      visit(&entry->d_name[0]);
      offset += entry->d_reclen;
    }
  }
}

// Whether the word at `address` can be read without a fault.
bool is_readable(std::uintptr_t address);

}  // namespace cuguard::os
