// The host's own fault handler sees what it would see without cuguard, whenever it was installed.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

volatile int* own_page = nullptr;
volatile std::sig_atomic_t own_faults = 0;

// As a JVM does: mends a fault of its own, and dies of any other.
void host_handler(int number, siginfo_t* info, void*) {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  REQUIRE(sigismember(&blocked, SIGUSR1) && sigismember(&blocked, number));
  if (info->si_addr == own_page) {
    own_faults = own_faults + 1;
    mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE);
  } else {
    signal(number, SIG_DFL);
  }
}

void install_host_handler() {
  struct sigaction action{};
  struct sigaction previous{};
  action.sa_sigaction = host_handler;
  action.sa_flags = SA_SIGINFO;
  sigaddset(&action.sa_mask, SIGUSR1);
  REQUIRE(sigaction(SIGSEGV, &action, &previous) == 0 && previous.sa_handler == SIG_DFL);
}

// Returns managed memory that the GPU holds, after the host has mended a fault of its own.
volatile int* fault_with_handler(bool installed_first) {
  if (installed_first) install_host_handler();
  use_device();
  volatile int* memory = managed_int();
  CHECK(add_one(make_stream(), memory));
  if (!installed_first) install_host_handler();

  struct sigaction current{};
  REQUIRE(sigaction(SIGSEGV, nullptr, &current) == 0 && current.sa_sigaction == host_handler);
  own_page = static_cast<int*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  *own_page = 1;
  REQUIRE(own_faults == 1);
  return memory;
}

}  // namespace

SCENARIOS {
  const char* busy_check = "managed-access-while-busy";
  for (const Device device : {Device::limited, Device::emulated}) {
    for (const bool first : {true, false}) {
      const auto scenario = [&](const std::string& name) {
        return Scenario(std::string("managed/host-handler/") + (first ? "before/" : "after/") +
                        name + "/" + name_of(device))
            .on(device)
            .cold()
            .bare(Ending::crashes);
      };
      scenario("explained")
          .guarded(Ending::crashes)
          .reports({.check = busy_check, .severity = "error"})
          .runs_with_twin([first](bool mistaken) {
            volatile int* memory = fault_with_handler(first);
            if (!mistaken) CHECK(cuCtxSynchronize());
            REQUIRE(*memory == 1);
          });
      scenario("healed")
          .set("CUGUARD_MANAGED_FAULT", "heal")
          .reports({.check = busy_check, .severity = "warning"})
          .runs([first] {
            volatile int* memory = fault_with_handler(first);
            errno = EDOM;
            REQUIRE(*memory == 1 && own_faults == 1 && errno == EDOM);
          });
    }
  }

  // As Python's subprocess module does.
  Scenario("managed/host-handler/outlasts-a-vfork-child-that-resets-it")
      .on(Device::emulated)
      .cold()
      .runs([] {
        fault_with_handler(true);
        const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
        if (child == 0) {
          signal(SIGSEGV, SIG_DFL);
          _exit(0);
        }
        REQUIRE(waitpid(child, nullptr, 0) == child);
        mprotect(const_cast<int*>(own_page), 1, PROT_NONE);
        *own_page = 2;
        REQUIRE(own_faults == 2);
      });

  Scenario("managed/host-handler/set-with-signal").on(Device::emulated).runs([] {
    static volatile std::sig_atomic_t calls = 0;
    CHECK(add_one(make_stream(), managed_int()));
    REQUIRE(signal(SIGBUS, [](int) { calls = calls + 1; }) == SIG_DFL);
    raise(SIGBUS);
    REQUIRE(calls == 1);
  });

  Scenario("managed/host-handler/none-and-the-signal-is-sent")
      .on(Device::emulated)
      .guarded(Ending::crashes)
      .prints("armed")
      .runs([] {
        CHECK(add_one(make_stream(), managed_int()));
        say("armed");
        kill(getpid(), SIGSEGV);
        pause_ms(1000);
      });
}
