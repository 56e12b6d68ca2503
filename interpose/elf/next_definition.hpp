#pragma once

#include <atomic>

#include "runtime/os/modules.hpp"

namespace cuguard {

// The C library function that a hook stands in front of.
template <class Function>
class NextDefinition {
 public:
  constexpr explicit NextDefinition(const char* name) : name_(name) {}

  Function* get() {
    if (address_ == nullptr) address_ = os::find_next_export(name_);
    return reinterpret_cast<Function*>(address_.load());
  }

 private:
  const char* name_;
  std::atomic<void*> address_{nullptr};
};

}  // namespace cuguard
