// Legal programs that lean on the model for a long time, or from many threads.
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
        Barrier barrier(threads);
        on_threads(threads, [&](int index) {
          for (int round = 1; round <= rounds(300); ++round) {
            if (index == 0) CHECK(add_one(stream, memory));
            barrier.meet();
            REQUIRE(*memory == round);
            barrier.meet();
          }
        });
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
