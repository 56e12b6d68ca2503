// Hosts whose habits have broken other interposers. c_loader.c loads this library privately, so
// each is also C++ loaded from C. With `faulty` a host destroys an event twice at its most awkward
// moment, so that a report is written there.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <thread>

#include "tests/stress/program.hpp"

namespace stress {
namespace {

const Plan legal;
bool faulty;
CUcontext primary;

// Each instance is another place, so that its report is not folded into an earlier one.
template <int place>
[[gnu::noinline]] void cycle_event() {
  CUevent event;
  require(cuEventCreate(&event, place % 2) == CUDA_SUCCESS, "an event can be created");
  require(cuEventDestroy(event) == CUDA_SUCCESS, "an event can be destroyed");
  if (faulty) require(cuEventDestroy(event) != CUDA_SUCCESS, "a second destroy is refused");
}

void release_with(CUhostFn destructor) {
  CUuserObject object = nullptr;
  cuUserObjectCreate(&object, nullptr, destructor, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  cuUserObjectRelease(object, 1);
}

void fork_beside_busy_threads() {
  const auto keep_busy = [](const std::stop_token& stop, std::uint64_t seed) {
    while (!stop.stop_requested()) run_program(seed++, legal);
  };
  const auto keep_reporting = [](const std::stop_token& stop) {
    cuCtxSetCurrent(primary);
    do {
      CUuserObject object;
      cuUserObjectCreate(&object, nullptr, [](void*) {}, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
      if (faulty) cuUserObjectRelease(object, 2);
      cuUserObjectRelease(object, 1);
    } while (!stop.stop_requested());
  };
  const std::jthread threads[] = {std::jthread(keep_busy, 1000), std::jthread(keep_reporting)};
  for (int i = 0; i < 40; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(10);
      // The driver may refuse these in a child; they only have to return.
      CUgraph graph;
      if (cuGraphCreate(&graph, 0) == CUDA_SUCCESS) cuGraphDestroy(graph);
      release_with([](void*) {});
      std::exit(dlsym(RTLD_DEFAULT, "cuStreamQuery") ? 0 : 1);
    }
    int status;
    require(waitpid(child, &status, 0) == child && status == 0, "a forked child exits cleanly");
  }
}

void close_every_descriptor() {
  cycle_event<0>();
  for (int descriptor = 3; descriptor < 4096; ++descriptor) close(descriptor);
  std::vector<int> files(32);
  for (int& file : files) {
    file = memfd_create("host", 0);
    require(pwrite(file, "untouched", 9, 0) == 9, "a file can be written");
  }
  // A new thread has a stack that no unwinder has seen.
  std::jthread([] {
    run_program(1, legal);
    cuCtxSetCurrent(primary);
    cycle_event<1>();
  }).join();
  for (const int file : files) {
    struct stat status;
    require(fstat(file, &status) == 0 && status.st_size == 9 && lseek(file, 0, SEEK_CUR) == 0,
            "the host's files are not closed, read or written");
  }
}

void cancel_threads() {
  static int finished;
  void (*const bodies[])() = {
      [] {
        cycle_event<0>();
        ++finished;
        pthread_testcancel();
      },
      [] { release_with([](void*) { pthread_testcancel(); }); },
      [] { pthread_exit(PTHREAD_CANCELED); },
  };
  for (auto* body : bodies) {
    const auto start = [](void* function) -> void* {
      cuCtxSetCurrent(primary);
      pthread_cancel(pthread_self());
      reinterpret_cast<void (*)()>(function)();
      return nullptr;
    };
    pthread_t thread;
    void* result;
    pthread_create(&thread, nullptr, start, reinterpret_cast<void*>(body));
    pthread_join(thread, &result);
    require(result == PTHREAD_CANCELED, "a cancelled thread unwinds");
  }
  require(finished == 1, "cuguard adds no cancellation point to a call");
}

void throw_through_callback() {
  bool caught = false;
  try {
    release_with([](void*) { throw std::logic_error("from a destructor"); });
  } catch (const std::logic_error&) {
    caught = true;
  }
  require(caught, "an exception crosses the hook");
  cycle_event<0>();
}

void look_up_by_name() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  auto* create = reinterpret_cast<decltype(&cuEventCreate)>(dlsym(driver, "cuEventCreate"));
  auto* destroy = reinterpret_cast<decltype(&cuEventDestroy)>(dlsym(driver, "cuEventDestroy_v2"));
  CUevent event;
  require(create(&event, 0) == CUDA_SUCCESS && destroy(event) == CUDA_SUCCESS, "lookups work");
  if (faulty) require(destroy(event) != CUDA_SUCCESS, "a second destroy is refused");
  require(!dlsym(driver, "cuNoSuchFunction") && dlerror(), "a failed lookup says so");
}

}  // namespace
}  // namespace stress

extern "C" int run_host(int argc, char** argv) {
  using namespace stress;
  const std::map<std::string_view, void (*)()> hosts = {
      {"fork", fork_beside_busy_threads}, {"close", close_every_descriptor},
      {"cancel", cancel_threads},         {"throw", throw_through_callback},
      {"lookup", look_up_by_name},
  };
  faulty = argc > 1 && argv[1] == std::string_view("faulty");
  try {
    run_program(0, legal);
    cuDevicePrimaryCtxRetain(&primary, 0);
    cuCtxSetCurrent(primary);
    hosts.at(argv[0])();
    run_program(2, legal);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
  std::puts("survived");
  return 0;
}
