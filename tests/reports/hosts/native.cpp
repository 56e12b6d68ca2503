// Built by the tests, as a program and as a library. argv[1] names what the program does.
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#ifndef PLUGIN_FUNCTION
#define PLUGIN_FUNCTION first_plugin
#endif

namespace app {

template <class... Arguments>
auto entry(const char* name) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
}

const auto create_stream = entry<void**, int>("cuStreamCreate");
const auto destroy_stream = entry<void*>("cuStreamDestroy_v2");
volatile int status;  // stored to after a call, so that it is not a tail call

struct Pool {
  void* stream = nullptr;
  [[gnu::noinline]] void fill() { status = create_stream(&stream, 0); }        // line: fill
  [[gnu::noinline]] void drop(int) const { status = destroy_stream(stream); }  // line: drop
};

Pool late;

[[gnu::destructor]] void drop_late() {
  if (late.stream != nullptr) late.drop(0);
}

[[gnu::noinline]] Pool dead_pool() {
  Pool pool;
  pool.fill();
  pool.drop(0);
  return pool;
}

// Each leaves fill() in the same frame of the stack.
template <int caller>
[[gnu::noinline]] void fill_from(Pool& pool) {
  pool.fill();
  status = caller;
}

void* use_plugin(const char* path, const char* function) {
  void* library = dlopen(path, RTLD_NOW);
  if (chdir("/") != 0) std::abort();
  void* stream = reinterpret_cast<void* (*)()>(dlsym(library, "use"))();
  std::printf("%p\n", dlsym(library, function));
  dlclose(library);
  return stream;
}

}  // namespace app

extern "C" [[gnu::noinline]] void PLUGIN_FUNCTION(void** stream) {
  app::status = app::create_stream(stream, 0);
}

extern "C" void* use() {
  void* stream = nullptr;
  PLUGIN_FUNCTION(&stream);
  return stream;
}

int main(int, char** argv) {
  using namespace app;
  const auto is = [&](const char* name) { return std::strcmp(argv[1], name) == 0; };
  void* context = nullptr;
  entry<int>("cuInit")(0);
  entry<void**, int>("cuDevicePrimaryCtxRetain")(&context, 0);
  entry<void*>("cuCtxSetCurrent")(context);
  static const Pool pool = dead_pool();

  if (is("twice")) {
    dlopen("no-such-library", RTLD_NOW);
    errno = EDOM;
    pool.drop(1);  // line: twice
    const int error = errno;
    std::printf("errno %s, dlerror %s\n", error == EDOM ? "kept" : "lost",
                dlerror() ? "kept" : "lost");
  } else if (is("callers")) {
    void (*const callers[3])(Pool&) = {fill_from<0>, fill_from<1>, fill_from<2>};
    Pool made[3];
    for (volatile int i = 0; i < 30; i = i + 1) {
      callers[i % 3](made[i % 3]);
      made[i % 3].drop(0);
    }
    made[0].drop(10);
    made[1].drop(11);
    made[2].drop(12);
  } else if (is("late")) {
    late = pool;
    std::atexit([] { std::puts("exit handler"); });
    std::puts("buffered");
  } else if (is("reopened")) {
    if (std::freopen(argv[2], "w", stderr) != nullptr) pool.drop(2);
  } else if (is("cancelled")) {
    pthread_t thread{};
    const auto body = [](void*) -> void* {
      pthread_cancel(pthread_self());
      pool.drop(3);
      pthread_testcancel();
      return nullptr;
    };
    void* result = nullptr;
    pthread_create(&thread, nullptr, body, nullptr);
    pthread_join(thread, &result);
    std::puts(result == PTHREAD_CANCELED ? "cancelled" : "not cancelled");
    pool.drop(4);
  } else if (is("racing-exit")) {
    // On one processor, an idle thread gives way as soon as it releases a lock that main wants.
    cpu_set_t here{};
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    pthread_t thread{};
    const auto body = [](void*) -> void* {
      const sched_param none{};
      sched_setscheduler(0, SCHED_IDLE, &none);
      pool.drop(13);
      return nullptr;
    };
    pthread_create(&thread, nullptr, body, nullptr);
    usleep(std::atoi(argv[2]));
  } else if (is("signal-exit")) {
    pool.drop(5);
    std::signal(SIGTERM, [](int) { _exit(0); });
    std::raise(SIGTERM);
  } else if (is("plugins")) {
    pool.drop(6);
    Pool made[2];
    const char* functions[2] = {"first_plugin", "other_plugin"};
    for (volatile int i = 0; i < 2; i = i + 1) made[i] = {use_plugin(argv[2 + i], functions[i])};
    for (const Pool& each : made) each.drop(7);
    made[0].drop(8);
    made[1].drop(9);
  }
  return 0;
}
