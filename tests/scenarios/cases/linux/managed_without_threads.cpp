// When cuguard cannot start a thread, it says so, and what the host asked for is still done.
#include <pthread.h>

#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

// No address space has room for such a stack.
void forbid_new_threads() {
  pthread_attr_t attributes;
  REQUIRE(pthread_attr_init(&attributes) == 0);
  REQUIRE(pthread_attr_setstacksize(&attributes, std::size_t{1} << 60) == 0);
  REQUIRE(pthread_setattr_default_np(&attributes) == 0);
}

Scenario without_threads(const std::string& name) {
  return Scenario("managed/no-thread/" + name)
      .needs(fake_driver)
      .on(Device::emulated)
      .complains({"checking has stopped", "thread"});
}

}  // namespace

SCENARIOS {
  without_threads("allocations-stay-emulated").runs([] {
    forbid_new_threads();
    // One allocation stops the checking, and one comes after that.
    for (volatile int* memory : {managed_int(), managed_int()}) {
      CHECK(add_one(nullptr, memory));
      REQUIRE(is_open(memory));
      // The call now reaches the driver, which would refuse it for real managed memory.
      CHECK(cuMemHostUnregister(const_cast<int*>(memory)));
    }
  });

  without_threads("busy-stream-is-destroyed")
      .sync_mode(3)
      .set("CUGUARD_SYNC_TIMEOUT", "0")
      .reports({"stream-sync-timeout"})
      .runs([] {
        volatile int* memory = managed_int();
        CUstream stream = make_stream();
        const HeldWork work(stream, memory);
        forbid_new_threads();
        CHECK(cuStreamDestroy(stream));
        work.release();
        CHECK(cuCtxSynchronize());
        REQUIRE(*memory == 1);
      });
}
