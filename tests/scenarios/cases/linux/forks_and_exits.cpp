// Calls in a forked child, and after the driver has shut down.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>

#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/host/buffers.hpp"

using namespace scenarios;

// As the CUDA runtime's, these stop at their first question to the driver.
extern "C" {
static CUresult cudaStreamDestroy() {
  CUcontext context = nullptr;
  return cuCtxGetCurrent(&context);
}

static CUresult cudaGetDevice() {
  CUdevice device = 0;
  return cuCtxGetDevice(&device);
}
}

namespace {

constexpr CUresult not_initialized = CUDA_ERROR_NOT_INITIALIZED;

// The signal that ended the child, or 0. A child that fails a check fails the scenario.
int run_in_child(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    work();
    _exit(0);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  REQUIRE(WIFSIGNALED(status) || status == 0);
  return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

void throw_unless(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error("CUDA failed");
}

Report after_fork(std::vector<std::string> words, std::vector<Stack> stacks) {
  stacks.emplace_back("called");
  stacks.emplace_back("CUDA started in the parent", "use_device");
  return {"call-after-fork", std::move(words), std::move(stacks), "error"};
}

void declare_refusals() {
  using Use = CUresult (*)(CUstream, CUevent);
  const std::tuple<const char*, const char*, Use> uses[] = {
      {"cuStreamDestroy", "stream",
       [](CUstream stream, CUevent) { return cuStreamDestroy(stream); }},
      {"cuStreamSynchronize", "stream",
       [](CUstream stream, CUevent) { return cuStreamSynchronize(stream); }},
      {"cuEventSynchronize", "event",
       [](CUstream, CUevent event) { return cuEventSynchronize(event); }},
      {"cuEventQuery", "event", [](CUstream, CUevent event) { return cuEventQuery(event); }},
      {"cuEventRecord", "event",
       [](CUstream stream, CUevent event) { return cuEventRecord(event, stream); }}};
  for (const auto& [call, kind, use] : uses) {
    const std::string name = kind;
    Scenario(std::string("fork/refused/") + call)
        .bare(Ending::unspecified)
        .reports(after_fork({call, "on " + name + " #1 of its parent"},
                            {{"created in the parent", ("make_" + name).c_str()}}))
        .runs_with_twin([use = use](bool mistaken) {
          CUstream stream = make_stream();
          CUevent event = make_event();
          CHECK(cuEventRecord(event, stream));
          REQUIRE(run_in_child([&] {
                    if (mistaken) EXPECT(use(stream, event), not_initialized);
                  }) == 0);
          CHECK(cuStreamSynchronize(stream));
        });
  }

  Scenario("fork/stream-destroy-does-not-return-bare")
      .bare(Ending::fails, "run_in_child")
      .reports(after_fork({"cuStreamDestroy"}, {}))
      .runs([] {
        CUstream stream = make_stream();
        const auto destroy = [&] {
          if (!is_guarded()) ualarm(300'000, 0);
          cuStreamDestroy(stream);
        };
        REQUIRE(run_in_child(destroy) == 0);
      });
}

void declare_other_calls_in_child() {
  for (const Memory memory : {Memory::device, Memory::pinned}) {
    Scenario(memory == Memory::device ? "fork/frees-device-memory" : "fork/frees-pinned-memory")
        .reports(after_fork({"on 1 KiB of its parent"}, {{"created in the parent", "Buffer"}}))
        .runs_with_twin([memory](bool mistaken) {
          const Buffer buffer(memory);
          REQUIRE(run_in_child([&] {
                    if (mistaken) EXPECT(buffer.release(), not_initialized);
                  }) == 0);
          CHECK(buffer.release());
        });
  }

  Scenario("fork/event-destroy-still-succeeds")
      .reports(after_fork({"cuEventDestroy", "event #1"}, {"created in the parent"}))
      .runs([] {
        CUevent event = make_event();
        REQUIRE(run_in_child([&] { CHECK(cuEventDestroy(event)); }) == 0);
      });

  Scenario("fork/destroys-through-the-runtime")
      .reports(after_fork({"cudaStreamDestroy in a child"}, {}))
      .runs(
          [] { REQUIRE(run_in_child([] { EXPECT(cudaStreamDestroy(), not_initialized); }) == 0); });

  Scenario("fork/probe-is-named-only-if-its-error-is-thrown")
      .reports(after_fork({"cudaGetDevice in a child"}, {}))
      .runs_with_twin([](bool mistaken) {
        const auto probe = [=] {
          std::set_terminate(std::abort);
          CUcontext context = nullptr;
          EXPECT(cuInit(0), not_initialized);
          EXPECT(cuCtxGetCurrent(&context), not_initialized);
          EXPECT(cuDevicePrimaryCtxRetain(&context, 0), not_initialized);
          const CUresult result = cudaGetDevice();
          if (!mistaken) std::abort();
          [=]() noexcept { throw_unless(result); }();
        };
        REQUIRE(run_in_child(probe) == SIGABRT);
      });

  Scenario("fork/query-is-never-blamed").runs([] {
    const auto query = [] {
      int size = 0;
      EXPECT(cuDeviceGetAttribute(&size, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 0), not_initialized);
      std::set_terminate(std::abort);
      std::terminate();
    };
    REQUIRE(run_in_child(query) == SIGABRT);
  });

  Scenario("fork/cleans-up-after-a-create-that-failed").runs([] {
    REQUIRE(run_in_child([] {
              CUgraph graph = nullptr;
              EXPECT(cuGraphCreate(&graph, 0), not_initialized);
              cuGraphDestroy(graph);
              cuGraphDestroy(reinterpret_cast<CUgraph>(&graph));
            }) == 0);
  });

  Scenario("fork/child-aborts-without-cuda").runs([] {
    REQUIRE(run_in_child(std::abort) == SIGABRT);
  });

  Scenario("fork/before-cuda-starts").cold().runs([] {
    int version = 0;
    at_version<decltype(&cuDriverGetVersion)>("cuDriverGetVersion", 12000)(&version);
    REQUIRE(run_in_child([] {
              use_device();
              CHECK(cuStreamDestroy(make_stream()));
            }) == 0);
  });
}

// Made before the driver starts, so it is destroyed after the driver has shut down.
struct LateCache {
  std::function<void()> release;
  ~LateCache() { release(); }
};

void release_at_exit(const std::function<void(CUstream)>& release) {
  static LateCache cache;
  use_device();
  cache.release = [release, stream = make_stream()] { release(stream); };
}

Report too_late(const char* call, const char* severity = "error") {
  return {"call-after-shutdown",
          {std::string("LateCache::~LateCache called ") + call},
          {{"called", "~LateCache"}},
          severity};
}

// What the CUDA runtime does at the end of every program.
void end_as_the_runtime_does() { EXPECT(cuDevicePrimaryCtxRelease(0), CUDA_ERROR_DEINITIALIZED); }

void declare_late_calls() {
  using Release = CUresult (*)(CUstream);
  const std::pair<const char*, Release> releases[] = {
      {"cuStreamDestroy", cuStreamDestroy},
      {"cudaStreamDestroy", [](CUstream) { return cudaStreamDestroy(); }},
      {"cuDevicePrimaryCtxRelease", [](CUstream) { return cuDevicePrimaryCtxRelease(0); }}};
  for (const auto& [call, release] : releases) {
    Scenario(std::string("shutdown/destructor-throws/") + call)
        .cold()
        .bare(Ending::aborts)
        .guarded(Ending::aborts)
        .reports(too_late(call))
        .runs_with_twin([release = release](bool mistaken) {
          release_at_exit([=](CUstream stream) {
            const CUresult result = release(stream);
            EXPECT(result, CUDA_ERROR_DEINITIALIZED);
            if (mistaken) throw_unless(result);
          });
        });
  }

  Scenario("shutdown/reported-once-when-findings-abort")
      .cold()
      .set("CUGUARD_ON_FINDING", "abort")
      .bare(Ending::aborts)
      .guarded(Ending::aborts)
      .reports(too_late("cuStreamDestroy"))
      .runs(
          [] { release_at_exit([](CUstream stream) { throw_unless(cuStreamDestroy(stream)); }); });

  Scenario("shutdown/ignored-error-is-a-note")
      .cold()
      .set("CUGUARD_PRINT_LEVEL", "note")
      .reports(too_late("cuStreamDestroy", "note"))
      .runs([] {
        std::atexit(end_as_the_runtime_does);
        release_at_exit(cuStreamDestroy);
      });

  Scenario("shutdown/runtime-is-not-blamed-for-an-abort")
      .cold()
      .bare(Ending::aborts)
      .guarded(Ending::aborts)
      .runs([] {
        std::atexit(std::abort);
        std::atexit(end_as_the_runtime_does);
        use_device();
      });

  Scenario("shutdown/thread-local-destructor-throws")
      .cold()
      .bare(Ending::aborts)
      .guarded(Ending::aborts)
      .reports(too_late("cuStreamDestroy"))
      .runs([] {
        static std::atomic<bool> has_stream;
        static std::atomic<bool> may_end;
        std::atexit([] {
          may_end = true;
          eventually([] { return false; });
        });
        use_device();
        in_background([] {
          thread_local const LateCache cache{
              [stream = make_stream()] { throw_unless(cuStreamDestroy(stream)); }};
          has_stream = true;
          REQUIRE(eventually([] { return may_end.load(); }));
        });
        REQUIRE(eventually([] { return has_stream.load(); }));
      });
}

}  // namespace

SCENARIOS {
  Scenario("dead/context/static-destructors-are-excused").runs([] {
    static const Buffer buffer;
    std::atexit([] { REQUIRE(buffer.release() != CUDA_SUCCESS); });
    CHECK(cuDevicePrimaryCtxRelease(0));
  });

  declare_refusals();
  declare_other_calls_in_child();
  declare_late_calls();

  // The driver has read its variables by now.
  Scenario("fault/launch-blocking-set-too-late")
      .reports({"device-fault", {"healthy: add_one on stream #1"}})
      .runs([] {
        setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
        CUstream stream = make_stream();
        CHECK(add_one(stream, nullptr));
        EXPECT(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
      });
}
