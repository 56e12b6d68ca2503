#include "runtime/base/os/exit.hpp"

#include <sys/stat.h>

#include <fmt/format.h>
#include <array>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <utility>

#include "runtime/base/os/linux/system.hpp"

namespace cuguard::os {
namespace {

// Nothing here allocates: it runs in signal handlers, and when memory has run out.
using ShortPath = std::array<char, 80>;

template <class... Values>
ShortPath short_path(fmt::format_string<Values...> format, Values&&... values) {
  ShortPath path{};
  fmt::format_to_n(path.data(), path.size() - 1, format, std::forward<Values>(values)...);
  return path;
}

struct Process {
  pid_t parent;
  // How the names of its marks in /tmp begin. It has the start time, since process ids are reused.
  ShortPath mark_prefix;
};

std::optional<Process> look_up(pid_t pid) {
  const Descriptor file(short_path("/proc/{}/stat", pid).data(), O_RDONLY);
  std::array<char, 512> buffer;
  const ssize_t size = file ? read(file.number(), buffer.data(), buffer.size()) : -1;
  if (size <= 0) return std::nullopt;
  std::string_view fields(buffer.data(), size);
  fields.remove_prefix(fields.rfind(')') + 1);  // field 2 is a name, which may hold anything
  const auto number_in_field = [&](int wanted) {
    std::string_view rest = fields;
    for (int field = 2; field < wanted; ++field) rest.remove_prefix(rest.find(' ') + 1);
    unsigned long long value = 0;
    std::from_chars(rest.data(), rest.data() + rest.size(), value);
    return value;
  };
  return Process{static_cast<pid_t>(number_in_field(4)),
                 short_path("cuguard-finding-{}-{}-", pid, number_in_field(22))};
}

bool started_under_cuguard_with(pid_t pid, std::string_view variable) {
  const Descriptor file(short_path("/proc/{}/environ", pid).data(), O_RDONLY);
  bool has_variable = false;
  bool has_library = false;
  std::array<char, 1024> chunk;
  std::array<char, 4096> entry;  // a longer entry is cut off
  std::size_t length = 0;
  for (ssize_t size = 0; (size = read(file.number(), chunk.data(), chunk.size())) > 0;) {
    for (const char letter : std::string_view(chunk.data(), size)) {
      if (letter != '\0' && length < entry.size()) entry[length++] = letter;
      if (letter != '\0') continue;
      const std::string_view text(entry.data(), std::exchange(length, 0));
      has_variable |= text.substr(0, text.find('=')) == variable && !text.ends_with('=');
      has_library |= text.starts_with("LD_PRELOAD=") && text.find("cuguard") != text.npos;
    }
  }
  return has_variable && has_library;
}

}  // namespace

void run_at_exit(int (*handler)(int status)) {
  on_exit(
      [](int status, void* function) {
        // glibc lets a handler call exit again: it runs the remaining handlers and flushes.
        const int wanted = reinterpret_cast<decltype(handler)>(function)(status & 0xff);
        if (wanted != (status & 0xff)) std::exit(wanted);
      },
      reinterpret_cast<void*>(handler));
}

void tell_ancestors_of_finding(const char* variable) {
  for (pid_t pid = getppid(); pid > 0 && started_under_cuguard_with(pid, variable);) {
    const auto ancestor = look_up(pid);
    if (!ancestor) return;
    // The name ends at random, so that another user cannot take it first.
    const int mark =
        mkostemp(short_path("/tmp/{}XXXXXX", ancestor->mark_prefix.data()).data(), O_CLOEXEC);
    if (mark >= 0) close(mark);
    pid = ancestor->parent;
  }
}

bool take_marks_of_findings() {
  const auto self = look_up(getpid());
  if (!self) return false;
  bool found = false;
  const Descriptor folder("/tmp", O_RDONLY);
  for_each_name(folder, [&](const char* name) {
    struct stat status{};
    // Another user's file is ignored, or anyone could make this process fail.
    if (std::string_view(name).starts_with(self->mark_prefix.data()) &&
        fstatat(folder.number(), name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_uid == geteuid()) {
      unlinkat(folder.number(), name, 0);
      found = true;
    }
  });
  return found;
}

}  // namespace cuguard::os
