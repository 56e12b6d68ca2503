#include "runtime/os/linux/loader_list.hpp"

#include <link.h>
#include <pthread.h>

#include <atomic>

#include "runtime/os/pause.hpp"

namespace cuguard::os {
namespace {

// Both sides give up after this many pauses: the host's own fork handlers take locks too.
constexpr int patience = 2000;
constexpr std::chrono::microseconds step{100};

constinit std::atomic<int> users{0};
constinit std::atomic<int> forks{0};
constinit thread_local int own_uses = 0;
constinit thread_local bool forking = false;

void before_fork() {
  forking = true;
  ++forks;
  for (int pauses = 0; users > own_uses && pauses < patience; ++pauses) pause_for(step);
}

void after_fork_in_parent() {
  forking = false;
  --forks;
}

void after_fork_in_child() {
  forking = false;
  forks = 0;
  users = own_uses;
}

[[gnu::constructor]] void watch_forks() {
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

}  // namespace

constinit thread_local bool list_one_module = false;

LoaderListUse::LoaderListUse() {
  const bool may_wait = own_uses++ == 0 && !forking;
  ++users;
  for (int pauses = 0; forks != 0 && may_wait && pauses < patience; ++pauses) {
    --users;
    pause_for(step);
    ++users;
  }
}

LoaderListUse::~LoaderListUse() {
  --users;
  --own_uses;
}

}  // namespace cuguard::os

using Visitor = int (*)(dl_phdr_info*, std::size_t, void*);
extern "C" int __real_dl_iterate_phdr(Visitor visit, void* data);

extern "C" int __wrap_dl_iterate_phdr(Visitor visit, void* data) {
  if (cuguard::os::list_one_module) {
    dl_phdr_info only{.dlpi_addr = 0, .dlpi_name = ""};
    return visit(&only, sizeof only, data);
  }
  const cuguard::os::LoaderListUse use;
  return __real_dl_iterate_phdr(visit, data);
}
