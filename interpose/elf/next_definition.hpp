#pragma once

#include <atomic>

#include "runtime/base/os/linux/elf.hpp"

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

// For a constructor. The search takes the loader's lock, which a signal handler must not wait for
// and a forked child may have inherited in a locked state.
void find_now(auto&... definitions) { (definitions.get(), ...); }

}  // namespace cuguard
