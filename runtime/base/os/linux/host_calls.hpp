// What the hooks of the C library's functions need from the OS layer.
#pragma once

#include <atomic>
#include <csignal>

#include "runtime/base/os/linux/elf.hpp"

namespace cuguard::os {

// The definition of a C library function that cuguard's own hides, as dlsym(RTLD_NEXT) would find.
template <class Function>
class NextDefinition {
 public:
  constexpr explicit NextDefinition(const char* name) : name_(name) {}

  Function* get() {
    if (address_ == nullptr) address_ = find_next_export(name_);
    return reinterpret_cast<Function*>(address_.load());
  }

 private:
  const char* name_;
  std::atomic<void*> address_{nullptr};
};

// Call it in a constructor. A later search would take the loader's lock, which a signal handler
// must not wait for and a forked child may have inherited in a locked state.
void find_now(auto&... definitions) { (definitions.get(), ...); }

// sigaction as the host sees it. After handle_faults(), its handlers for SIGSEGV and SIGBUS are
// only recorded, and cuguard's handler calls them.
int host_sigaction(int signal, const struct sigaction* action, struct sigaction* previous);
bool is_handled_fault(int signal);

// Runs the host's setenv or the like while no thread of cuguard's reads the environment. setenv may
// free the list of variables, and glibc does not lock it for readers.
int change_environment(absl::FunctionRef<int()> change);

}  // namespace cuguard::os
