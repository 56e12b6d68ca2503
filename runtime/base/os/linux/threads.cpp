#include "runtime/base/os/threads.hpp"

#include <pthread.h>

namespace cuguard::os {
namespace {

constinit thread_local std::uint32_t known_process_id = 0;
constinit thread_local std::uint32_t known_in_thread = 0;

}  // namespace

Undisturbed::Undisturbed() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_); }
Undisturbed::~Undisturbed() { pthread_setcancelstate(cancel_state_, nullptr); }

std::uint32_t first_thread_id() {
  // A thread's id changes only in a forked child, which is also when the process's does.
  if (known_in_thread != thread_id()) {
    known_in_thread = thread_id();
    known_process_id = process_id();
  }
  return known_process_id;
}

bool holds_loader_lock() { return false; }

}  // namespace cuguard::os
