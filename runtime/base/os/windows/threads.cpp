#include "runtime/base/os/threads.hpp"

#include "runtime/base/os/windows/system.hpp"

namespace cuguard::os {
namespace {

// The library is loaded by the process's first thread.
const DWORD first_thread = GetCurrentThreadId();

}  // namespace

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
