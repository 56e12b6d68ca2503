#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace cuguard::os {

// NAME=value entries, in UTF-8.
std::vector<std::string> environment();

// Null when unset. On Linux it allocates nothing.
const char* environment_variable(const char* name);

// One thread's view of a variable that is read often and changes seldom. It searches only after
// the environment has changed, which also keeps it out of the way of other threads' changes.
class WatchedVariable {
 public:
  explicit constexpr WatchedVariable(const char* name) : name_(name) {}

  // Null when unset. Different values are at different addresses.
  const char* value();

 private:
  void search();

  const char* name_;
  const char* value_ = nullptr;
  char** list_ = nullptr;
  std::size_t index_ = 0;  // of the variable, or else of the list's last entry
  const char* entry_ = nullptr;
};

}  // namespace cuguard::os
