#include "runtime/os/exit.hpp"

#include <sys/stat.h>

#include <fmt/format.h>
#include <array>
#include <charconv>
#include <cstdlib>
#include <optional>

#include "runtime/os/files.hpp"
#include "runtime/os/linux/descriptor.hpp"

namespace cuguard::os {
namespace {

using ShortPath = std::array<char, 80>;

template <class... Values>
ShortPath short_path(fmt::format_string<Values...> format, Values&&... values) {
  ShortPath path{};
  fmt::format_to_n(path.data(), path.size() - 1, format, std::forward<Values>(values)...);
  return path;
}

struct Process {
  pid_t parent;
  ShortPath word;  // an empty file; the start time in its name outlasts the reuse of the id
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
                 short_path("/tmp/cuguard-finding-{}-{}", pid, number_in_field(22))};
}

bool started_under_cuguard_with(pid_t pid, const char* variable) {
  std::string entries;
  if (read_file(short_path("/proc/{}/environ", pid).data(), 8 << 20, entries)) return false;
  entries.insert(0, 1, '\0');
  const auto value_of = [&](const char* name) -> std::string_view {
    const std::string start = '\0' + std::string(name) + '=';
    const std::size_t found = entries.find(start);
    return found == entries.npos ? "" : &entries[found + start.size()];
  };
  return !value_of(variable).empty() && value_of("LD_PRELOAD").find("cuguard") != entries.npos;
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
    const Descriptor word(ancestor->word.data(), O_WRONLY | O_CREAT | O_EXCL);
    pid = ancestor->parent;
  }
}

bool take_word_of_finding() {
  const auto self = look_up(getpid());
  struct stat status{};
  // Another user's file is not to be believed.
  if (!self || lstat(self->word.data(), &status) != 0 || status.st_uid != geteuid()) return false;
  unlink(self->word.data());
  return true;
}

}  // namespace cuguard::os
