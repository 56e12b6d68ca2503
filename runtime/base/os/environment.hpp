#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cuguard::os {

// Each of these is safe beside another thread's setenv.

// NAME=value entries, in UTF-8.
std::vector<std::string> environment();

// Null when unset. On Linux it allocates nothing.
const char* environment_variable(const char* name);

// One thread's view of a variable that is read often and changes seldom.
class WatchedVariable {
 public:
  explicit constexpr WatchedVariable(const char* name) : name_(name) {}

  // Null when unset. Different values have different addresses, so a pointer can serve as a key.
  const char* value();

 private:
  const char* name_;
  const char* value_ = nullptr;
  std::uintptr_t version_ = 0;  // tells whether `value_` is still right
};

}  // namespace cuguard::os
