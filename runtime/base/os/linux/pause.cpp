#include "runtime/base/os/pause.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

#include "runtime/base/os/process.hpp"

namespace cuguard::os {

void pause_for(std::chrono::microseconds duration) {
  const KeepLastError keep;
  const timespec time{duration.count() / 1'000'000, duration.count() % 1'000'000 * 1000};
  syscall(SYS_nanosleep, &time, nullptr);
}

}  // namespace cuguard::os
