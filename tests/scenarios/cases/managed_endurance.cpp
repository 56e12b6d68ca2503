// Legal programs that lean on the model for a long time, from many threads or inside graphs.
#include <thread>

#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

void declare_for(Device device) {
  const std::string suffix = "/" + name_of(device);

  // One thread's wait opens the pages for the others, which then find nothing outstanding.
  Scenario("managed/heal/many-threads-at-the-same-places" + suffix)
      .on(device)
      .set("CUGUARD_MANAGED_FAULT", "heal")
      .bare(Ending::crashes)
      .reports({.check = "managed-access-while-busy", .severity = "warning", .or_more = true})
      .runs([] {
        constexpr int threads = 8;
        volatile int* memory = managed_int();
        CUstream stream = make_stream();
        // mingw's std::barrier can leave all of its threads asleep.
        std::atomic<int> arrivals{0};
        const auto meet = [&] {
          const int everyone = (arrivals++ / threads + 1) * threads;
          while (arrivals < everyone) std::this_thread::yield();
        };
        on_threads(threads, [&](int index) {
          for (int round = 1; round <= rounds(300); ++round) {
            if (index == 0) CHECK(add_one(stream, memory));
            meet();
            REQUIRE(*memory == round);
            meet();
          }
        });
      });

  Scenario("managed/rule/host-node-needs-no-fault-handler" + suffix)
      .on(device)
      .set("CUGUARD_MANAGED_FAULT", "ignore")
      .runs([] {
        volatile int* memory = managed_int();
        CUstream origin = begin_capture();
        const CUhostFn times_ten = [](void* value) { *static_cast<int*>(value) *= 10; };
        CHECK(add_one(origin, memory));
        CHECK(cuLaunchHostFunc(origin, times_ten, const_cast<int*>(memory)));
        CHECK(add_one(origin, memory));
        run_graph(end_capture(origin));
        REQUIRE(*memory == 11);
      });

  Scenario("managed/rule/failed-free-keeps-the-attachment" + suffix)
      .on(device)
      .reports({"capture-invalidated", {"cuMemFree"}})
      .runs([] {
        volatile int* memory = managed_int();
        CUstream stream = make_stream();
        CHECK(cuStreamAttachMemAsync(stream, device_address(memory), 0, CU_MEM_ATTACH_HOST));
        CHECK(cuStreamSynchronize(stream));
        CUstream origin = begin_capture();
        REQUIRE(cuMemFree(device_address(memory)) != CUDA_SUCCESS);
        EXPECT(end_failed_capture(origin), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        CHECK(do_nothing(stream));
        REQUIRE(is_open(memory));
      });

  Scenario("managed/rule/per-thread-streams-come-and-go" + suffix).on(device).runs([] {
    volatile int* memory = managed_int();
    CHECK(do_nothing(CU_STREAM_PER_THREAD));
    for (int thread = 0; thread < 200; ++thread) {
      on_another_thread([] {
        CHECK(do_nothing(CU_STREAM_PER_THREAD));
        CHECK(cuStreamSynchronize(CU_STREAM_PER_THREAD));
      });
    }
    REQUIRE(!is_open(memory));
    CHECK(cuStreamSynchronize(CU_STREAM_PER_THREAD));
    REQUIRE(is_open(memory));
  });
}

}  // namespace

SCENARIOS {
  declare_for(Device::limited);
  declare_for(Device::emulated);
}
