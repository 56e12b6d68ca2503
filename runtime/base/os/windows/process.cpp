#include "runtime/base/os/process.hpp"

#include <cerrno>
#include <ctime>

#include "runtime/base/os/pause.hpp"
#include "runtime/base/os/threads.hpp"
#include "runtime/base/os/windows/exit.hpp"
#include "runtime/base/os/windows/system.hpp"

namespace cuguard::os {
namespace {

constinit thread_local bool is_own_thread = false;
const DWORD first_thread = GetCurrentThreadId();  // the one that loads this library

// cuguard's own threads count as busy (see exit.hpp) except while they sleep.
void rest(const auto& sleep) {
  const KeepLastError keep;
  if (is_own_thread) become_idle();
  sleep();
  if (is_own_thread) become_busy();
}

void* address_of(const std::atomic<std::uint32_t>& variable) {
  return const_cast<std::atomic<std::uint32_t>*>(&variable);
}

}  // namespace

std::uint32_t process_id() { return GetCurrentProcessId(); }

std::uint32_t thread_id() { return GetCurrentThreadId(); }

std::uint64_t coarse_nanoseconds() { return GetTickCount64() * 1'000'000; }

void run_in_forked_child(void (*)()) {}

void start_thread(const char*, std::function<void()> body) {
  using Body = std::function<void()>;
  const auto run = [](void* argument) noexcept -> DWORD {
    is_own_thread = true;
    become_busy();
    (*std::unique_ptr<Body>(static_cast<Body*>(argument)))();
    become_idle();
    return 0;
  };
  auto argument = std::make_unique<Body>(std::move(body));
  constexpr SIZE_T stack_size = 1 << 20;  // the host's default may be tiny
  if (!own(CreateThread(nullptr, stack_size, run, argument.get(), STACK_SIZE_PARAM_IS_A_RESERVATION,
                        nullptr))) {
    throw std::system_error(last_error());
  }
  std::ignore = argument.release();
}

void wait_for_change(const std::atomic<std::uint32_t>& variable, std::uint32_t value,
                     std::chrono::milliseconds limit) {
  rest([&] {
    WaitOnAddress(address_of(variable), &value, sizeof value, static_cast<DWORD>(limit.count()));
  });
}

void wake_waiters(const std::atomic<std::uint32_t>& variable) {
  WakeByAddressAll(address_of(variable));
}

void pause_for(std::chrono::microseconds duration) {
  rest([&] {
    // Sleep would round up to the scheduler's tick, which is usually 15.6 ms.
    constexpr DWORD high_resolution = 2;
    const Handle timer =
        own(CreateWaitableTimerExW(nullptr, nullptr, high_resolution, TIMER_ALL_ACCESS));
    const LARGE_INTEGER due{.QuadPart = -10 * duration.count()};
    if (timer && SetWaitableTimer(timer.get(), &due, 0, nullptr, nullptr, FALSE) != FALSE) {
      WaitForSingleObject(timer.get(), INFINITE);
    } else {
      Sleep(1);
    }
  });
}

void KeepLastError::save() {
  system_error_ = GetLastError();
  errno_value_ = errno_of_thread_;
}

void KeepLastError::restore() const {
  errno_of_thread_ = errno_value_;
  SetLastError(system_error_);
}

Undisturbed::Undisturbed() = default;
Undisturbed::~Undisturbed() = default;

std::uint32_t first_thread_id() { return first_thread; }

bool holds_loader_lock() {
  constexpr std::size_t loader_lock = 0x110;  // a field that winternl.h leaves unnamed
  auto* process = reinterpret_cast<char*>(own_teb().ProcessEnvironmentBlock);
  auto* lock = *reinterpret_cast<CRITICAL_SECTION**>(process + loader_lock);
  return RtlDllShutdownInProgress() != FALSE || RtlIsCriticalSectionLockedByThread(lock) != FALSE;
}

}  // namespace cuguard::os
