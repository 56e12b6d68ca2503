#include "runtime/base/os/faults.hpp"

#include <pthread.h>
#include <sched.h>
#include <ucontext.h>

#include <array>
#include <atomic>
#include <cstring>

#include "runtime/base/os/linux/host_calls.hpp"
#include "runtime/base/os/process.hpp"

namespace cuguard::os {
namespace {

using Action = struct sigaction;

constinit std::atomic<FaultVerdict (*)(const Fault&)> fault_handler{nullptr};
constinit NextDefinition<int(int, const Action*, Action*)> next_sigaction("sigaction");
constinit std::array<Action, 2> host_actions{};
constinit std::atomic_flag host_actions_in_use;
// A process id. A vfork child shares `host_actions` with its parent, and must not change them.
constinit std::atomic<std::uint32_t> owner_of_host_actions{0};

// Locks the host's recorded sigaction. Signals are blocked meanwhile, or a handler could deadlock.
class HostAction {
 public:
  explicit HostAction(int signal) : action_(host_actions[signal == SIGSEGV ? 0 : 1]) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask_);
    while (host_actions_in_use.test_and_set(std::memory_order_acquire)) sched_yield();
  }
  ~HostAction() {
    host_actions_in_use.clear(std::memory_order_release);
    pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
  }
  HostAction(const HostAction&) = delete;
  HostAction& operator=(const HostAction&) = delete;

  Action& operator*() const { return action_; }

 private:
  Action& action_;
  sigset_t mask_{};
};

int real_sigaction(int signal, const Action* action, Action* previous) {
  return next_sigaction.get()(signal, action, previous);
}

#if defined(__x86_64__)

Fault describe(const siginfo_t& info, const ucontext_t& context) {
  const auto& registers = context.uc_mcontext.gregs;
  return {reinterpret_cast<std::uintptr_t>(info.si_addr),
          reinterpret_cast<const void*>(registers[REG_RIP]), (registers[REG_ERR] & 2) != 0};
}

#elif defined(__aarch64__)

// The kernel puts the exception's syndrome among the records that follow the registers.
std::optional<bool> is_write(const mcontext_t& context) {
  constexpr std::uint64_t data_abort = 0x24, write_bit = 1 << 6, cache_maintenance_bit = 1 << 8;
  esr_context record{};
  for (std::size_t at = 0; at + sizeof record <= sizeof context.__reserved;
       at += record.head.size) {
    std::memcpy(&record, context.__reserved + at, sizeof record);
    if (record.head.size == 0) break;
    if (record.head.magic == ESR_MAGIC && (record.esr >> 26 & 0x3f) == data_abort) {
      return (record.esr & (write_bit | cache_maintenance_bit)) == write_bit;
    }
  }
  return std::nullopt;
}

Fault describe(const siginfo_t& info, const ucontext_t& context) {
  return {reinterpret_cast<std::uintptr_t>(info.si_addr),
          reinterpret_cast<const void*>(context.uc_mcontext.pc), is_write(context.uc_mcontext)};
}

#endif

// The raised signal is delivered once the handler has returned, so the core dump shows the fault.
void die_by(int signal) {
  const Action default_action{};
  real_sigaction(signal, &default_action, nullptr);
  raise(signal);
}

void on_fault(int signal, siginfo_t* info, void* context) {
  const bool was_sent = info->si_code <= 0;
  if (!was_sent) {
    const KeepLastError keep;
    const FaultVerdict verdict =
        fault_handler.load()(describe(*info, *static_cast<ucontext_t*>(context)));
    if (verdict == FaultVerdict::resume) return;
    if (verdict == FaultVerdict::die) return die_by(signal);
  }
  Action host;
  {
    const HostAction current(signal);
    host = *current;
    if ((host.sa_flags & SA_RESETHAND) != 0) (*current).sa_handler = SIG_DFL;
  }
  if (host.sa_handler == SIG_IGN && was_sent) return;
  if (host.sa_handler == SIG_DFL || host.sa_handler == SIG_IGN) return die_by(signal);
  (host.sa_flags & SA_SIGINFO) != 0 ? host.sa_sigaction(signal, info, context)
                                    : host.sa_handler(signal);
}

// Keeps the host's mask and flags, so its handler still runs on the stack and mask that it chose.
int install_in_place_of(int signal, const Action& host) {
  Action ours = host;
  ours.sa_sigaction = on_fault;
  ours.sa_flags = static_cast<int>((host.sa_flags | SA_SIGINFO) & ~SA_RESETHAND);
  return real_sigaction(signal, &ours, nullptr);
}

[[gnu::constructor]] void prepare_for_signal_handlers_and_forks() {
  find_now(next_sigaction);
  run_in_forked_child([] {
    host_actions_in_use.clear();
    owner_of_host_actions = process_id();
  });
}

}  // namespace

bool is_handled_fault(int signal) {
  return (signal == SIGSEGV || signal == SIGBUS) && fault_handler != nullptr;
}

void handle_faults(FaultVerdict (*handler)(const Fault&)) {
  const HostAction lock(SIGSEGV);
  if (fault_handler.exchange(handler) != nullptr) return;
  owner_of_host_actions = process_id();
  for (const int signal : {SIGSEGV, SIGBUS}) {
    Action& host = host_actions[signal == SIGSEGV ? 0 : 1];
    real_sigaction(signal, nullptr, &host);
    install_in_place_of(signal, host);
  }
}

int host_sigaction(int signal, const Action* action, Action* previous) {
  if (signal != SIGSEGV && signal != SIGBUS) return real_sigaction(signal, action, previous);
  const std::optional<Action> wanted = action != nullptr ? std::optional(*action) : std::nullopt;
  Action before{};
  int result = 0;
  {
    const HostAction host(signal);
    if (fault_handler == nullptr) {
      result = real_sigaction(signal, wanted ? &*wanted : nullptr, &before);
    } else if (owner_of_host_actions != process_id()) {
      before = *host;
      if (wanted) result = real_sigaction(signal, &*wanted, nullptr);
    } else {
      before = *host;
      if (wanted) result = install_in_place_of(signal, *wanted);
      if (wanted && result == 0) *host = *wanted;
    }
  }
  if (result == 0 && previous != nullptr) *previous = before;
  return result;
}

}  // namespace cuguard::os
