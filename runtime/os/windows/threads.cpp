#include "runtime/os/threads.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/locked.hpp"
#include "runtime/os/windows/interruption.hpp"

namespace cuguard::os {
namespace {

// The library is loaded by the process's first thread.
const DWORD first_thread = GetCurrentThreadId();

struct Errands {};

const TEB* teb_of(HANDLE thread) {
  struct {
    NTSTATUS exit_status;
    const TEB* teb;
    void* unused[4];
  } facts{};
  NtQueryInformationThread(thread, ThreadBasicInformation, &facts, sizeof facts, nullptr);
  return facts.teb;
}

// What TlsGetValue reads, which is where Python keeps each thread's state.
struct TlsValues {
  explicit TlsValues(const TEB& teb) : more(teb.TlsExpansionSlots) {
    std::ranges::copy(teb.TlsSlots, first);
  }
  void give_to(TEB& teb) const {
    std::ranges::copy(first, teb.TlsSlots);
    teb.TlsExpansionSlots = more;
  }

  void* first[TLS_MINIMUM_AVAILABLE];
  void* more;
};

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

// The other thread is suspended, and this one takes on its stack and its TLS values.
bool run_on_thread(std::uint32_t tid, absl::FunctionRef<void()> function) {
  const Locked<Errands> one_at_a_time;  // or two threads could suspend each other
  constexpr DWORD rights = THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_QUERY_INFORMATION;
  const Handle thread = own(OpenThread(rights, FALSE, tid));
  // The id of a thread that has gone may be another process's by now.
  if (!thread || GetProcessIdOfThread(thread.get()) != process_id()) return false;
  if (SuspendThread(thread.get()) == static_cast<DWORD>(-1)) return false;
  CONTEXT registers{.ContextFlags = CONTEXT_FULL};
  // Suspension is complete only once the registers have been read.
  const TEB* teb =
      GetThreadContext(thread.get(), &registers) != FALSE ? teb_of(thread.get()) : nullptr;
  if (teb != nullptr) {
    const Interruption interruption(registers, *teb);
    const TlsValues own_values(own_teb());
    TlsValues(*teb).give_to(own_teb());
    function();
    own_values.give_to(own_teb());
  }
  ResumeThread(thread.get());
  return teb != nullptr;
}

}  // namespace cuguard::os
