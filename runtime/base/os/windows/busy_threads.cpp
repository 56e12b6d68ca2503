// Counts the threads that ExitProcess must not kill yet. exit.hpp says why.
#include <pthread.h>

#include <array>
#include <atomic>

#include "runtime/base/os/threads.hpp"
#include "runtime/base/os/windows/exit.hpp"
#include "runtime/base/os/windows/system.hpp"

namespace cuguard::os {
namespace {

constexpr DWORD longest_wait_ms = 1000;

// Spread out, so that threads seldom write to the same cache line.
struct alignas(64) Count {
  std::atomic<int> threads{0};
};
constinit std::array<Count, 61> counts;
constinit std::atomic<DWORD> exiting_thread{0};
constinit std::atomic<unsigned> status_of_exit{1};
constinit thread_local int depth = 0;

std::atomic<int>& own_count() { return counts[GetCurrentThreadId() % counts.size()].threads; }

int other_busy_threads() {
  int total = depth > 0 ? -1 : 0;
  for (const Count& count : counts) total += count.threads;
  return total;
}

}  // namespace

void become_busy() {
  if (depth++ > 0) return;
  // Counted before the check: either this thread sees the exit, or the exit sees this thread.
  ++own_count();
  const DWORD exiting = exiting_thread;
  // A thread in the loader is not put to sleep, because ExitProcess waits for the loader's lock.
  if (exiting == 0 || exiting == GetCurrentThreadId() || holds_loader_lock()) return;
  --own_count();
  Sleep(2 * longest_wait_ms);  // not for ever: the loader may be waiting for this thread
  ++own_count();
}

void become_idle() {
  if (depth == 0) return;
  if (--depth == 0) --own_count();
}

void stop_other_threads_at_safe_points(unsigned exit_status) {
  status_of_exit = exit_status;
  exiting_thread = GetCurrentThreadId();
  const ULONGLONG deadline = GetTickCount64() + longest_wait_ms;
  while (other_busy_threads() > 0 && GetTickCount64() < deadline) Sleep(1);
}

// The linker sends std::mutex here.
extern "C" {

int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
int __real_pthread_mutex_unlock(pthread_mutex_t* mutex);

int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  become_busy();
  if (RtlDllShutdownInProgress() == FALSE) return __real_pthread_mutex_lock(mutex);
  // If the mutex is held now, ExitProcess has killed its holder. So end the process, as Windows
  // does for a critical section.
  if (pthread_mutex_trylock(mutex) != 0) {
    NtTerminateProcess(GetCurrentProcess(), static_cast<NTSTATUS>(status_of_exit.load()));
  }
  return 0;
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t* mutex) {
  const int result = __real_pthread_mutex_unlock(mutex);
  become_idle();
  return result;
}

}  // extern "C"

}  // namespace cuguard::os
