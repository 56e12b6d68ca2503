#include "runtime/base/os/files.hpp"

#include <linux/kcmp.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <tuple>

#include "runtime/base/os/linux/system.hpp"
#include "runtime/base/os/process.hpp"

namespace cuguard::os {
namespace {

// Holds back the signal that a write can raise, and discards it unless it was pending before.
class SwallowSignal {
 public:
  explicit SwallowSignal(int number) {
    sigemptyset(&signal_);
    sigaddset(&signal_, number);
    pthread_sigmask(SIG_BLOCK, &signal_, &previous_mask_);
    sigset_t pending;
    sigpending(&pending);
    was_pending_ = sigismember(&pending, number) == 1;
  }
  ~SwallowSignal() {
    const timespec no_wait{};
    if (!was_pending_) sigtimedwait(&signal_, nullptr, &no_wait);
    pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr);
  }

 private:
  sigset_t signal_;
  sigset_t previous_mask_;
  bool was_pending_;
};

std::error_code write_composed(int descriptor, Compose compose) {
  const std::string_view text = compose(isatty(descriptor) == 1);
  const SwallowSignal closed_pipe(SIGPIPE);
  const SwallowSignal file_too_large(SIGXFSZ);
  for (std::string_view rest = text; !rest.empty();) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(descriptor, rest.data(), rest.size()));
    if (written > 0) {
      rest.remove_prefix(written);
      continue;
    }
    const std::error_code error = last_error();
    pollfd wanted{.fd = descriptor, .events = POLLOUT};
    if (error.value() != EAGAIN || TEMP_FAILURE_RETRY(poll(&wanted, 1, 1000)) != 1) return error;
  }
  return {};
}

using FileId = std::pair<dev_t, ino_t>;

std::optional<FileId> file_behind(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return std::nullopt;
  return FileId{status.st_dev, status.st_ino};
}

// The N of /dev/fd/N. Not for 0, 1 or 2, since a host redirects those on purpose.
std::optional<int> descriptor_named_by(std::string_view path) {
  if (!path.starts_with("/dev/fd/") && !path.starts_with("/proc/self/fd/")) return std::nullopt;
  int number = 0;
  std::from_chars(path.data() + path.rfind('/') + 1, path.data() + path.size(), number);
  return number > STDERR_FILENO ? std::optional(number) : std::nullopt;
}

constinit std::optional<int> pinned_descriptor;
constinit std::optional<FileId> pinned_file;
constinit std::optional<FileId> first_standard_error;

// Runs before the other constructors, which may write to standard error.
[[gnu::constructor(101)]] void remember_standard_error() {
  const KeepLastError last_error;
  first_standard_error = file_behind(STDERR_FILENO);
}

bool leads_to_first_standard_error(int descriptor) {
  return first_standard_error && file_behind(descriptor) == first_standard_error &&
         (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

// Where findings go once descriptor 2 is no longer the first standard error, or nowhere.
std::optional<int> find_moved_standard_error() {
  // A host that captures its standard error, as pytest does, keeps a copy to restore it from.
  std::optional<int> copy;
  if (leads_to_first_standard_error(STDOUT_FILENO)) copy = STDOUT_FILENO;
  // dup2(log, 2) leaves `log` open; a file that merely landed on 2 has no second descriptor.
  bool was_duplicated = false;
  for_each_name(Descriptor("/proc/self/fd", O_RDONLY), [&](const char* name) {
    const int other = std::atoi(name);
    if (other <= STDERR_FILENO) return;
    if (leads_to_first_standard_error(other)) copy = other;
    was_duplicated |= syscall(SYS_kcmp, getpid(), getpid(), KCMP_FILE, STDERR_FILENO, other) == 0;
  });
  if (copy || fcntl(STDERR_FILENO, F_GETFD) != 0) return copy;  // 2 is closed, or close-on-exec
  constexpr int unbuffered = 0x2;  // glibc's flag, which freopen clears
  const bool reopened = (stderr->_flags & unbuffered) == 0 && stderr->_fileno == STDERR_FILENO;
  const auto file = file_behind(STDERR_FILENO);
  const bool joins_output = file == file_behind(STDOUT_FILENO) && file != file_behind(STDIN_FILENO);
  const bool on_purpose = was_duplicated || reopened || joins_output || isatty(STDERR_FILENO) == 1;
  return on_purpose ? std::optional(STDERR_FILENO) : std::nullopt;
}

}  // namespace

std::string working_directory() {
  const std::unique_ptr<char, decltype(&std::free)> path(getcwd(nullptr, 0), std::free);
  return path ? path.get() : "";
}

std::string resolve_path(const std::string& directory, const std::string& path) {
  return directory.empty() || path.starts_with('/') ? path : directory + '/' + path;
}

std::error_code read_file(const std::string& path, std::size_t limit, std::string& contents) {
  const Descriptor file(path.c_str(), O_RDONLY);
  if (!file) return last_error();
  constexpr std::size_t step = 16384;
  for (contents.clear(); contents.size() <= limit;) {
    const std::size_t size = contents.size();
    contents.resize(size + step);
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.number(), &contents[size], step));
    contents.resize(size + std::max<ssize_t>(count, 0));
    if (count < 0) return last_error();
    if (count == 0) break;
  }
  return {};
}

void pin_if_descriptor(std::string_view path) {
  const KeepLastError last_error;
  pinned_descriptor = descriptor_named_by(path);
  if (pinned_descriptor) pinned_file = file_behind(*pinned_descriptor);
}

std::error_code append_to_file(const std::string& path, Compose compose) {
  const Descriptor file(path.c_str(), O_WRONLY | O_APPEND | O_CREAT);
  if (!file) return last_error();
  const bool is_pinned = pinned_descriptor && pinned_descriptor == descriptor_named_by(path);
  if (is_pinned && file_behind(file.number()) != pinned_file) {
    return std::make_error_code(std::errc::bad_file_descriptor);
  }
  const std::error_code error = write_composed(file.number(), compose);
  // The last byte that fitted becomes a newline, or the next process's record would join its line.
  const off_t end = error ? lseek(file.number(), 0, SEEK_CUR) : 0;
  if (end > 0 && fcntl(file.number(), F_SETFL, 0) == 0) {
    const SwallowSignal file_too_large(SIGXFSZ);
    std::ignore = pwrite(file.number(), "\n", 1, end - 1);
  }
  return error;
}

void write_to_standard_error(Compose compose) {
  const std::optional<int> descriptor =
      leads_to_first_standard_error(STDERR_FILENO) ? STDERR_FILENO : find_moved_standard_error();
  // An error is ignored, since there is nowhere else to report it.
  if (descriptor) std::ignore = write_composed(*descriptor, compose);
}

}  // namespace cuguard::os
