#include "runtime/os/environment.hpp"

#include <unistd.h>

#include <cstdlib>
#include <cstring>

namespace cuguard::os {

std::vector<std::string> environment() {
  std::vector<std::string> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    entries.emplace_back(*entry);
  }
  return entries;
}

const char* environment_variable(const char* name) { return std::getenv(name); }

const char* WatchedVariable::value() {
  // setenv replaces an entry in place or appends one, and unsetenv shifts the later ones down.
  const bool unchanged = list_ != nullptr && list_ == environ && list_[index_] == entry_ &&
                         (value_ != nullptr || entry_ == nullptr || list_[index_ + 1] == nullptr);
  if (!unchanged) search();
  return value_;
}

[[gnu::noinline]] void WatchedVariable::search() {
  const std::size_t length = std::strlen(name_);
  *this = WatchedVariable(name_);
  list_ = environ;
  for (std::size_t index = 0; list_ != nullptr && value_ == nullptr; ++index) {
    const char* entry = __atomic_load_n(&list_[index], __ATOMIC_ACQUIRE);
    // Another thread's setenv may have moved the list, and freed this one.
    if (entry == nullptr || __atomic_load_n(&environ, __ATOMIC_ACQUIRE) != list_) break;
    index_ = index;
    entry_ = entry;
    if (std::strncmp(entry, name_, length) == 0 && entry[length] == '=')
      value_ = entry + length + 1;
  }
}

}  // namespace cuguard::os
