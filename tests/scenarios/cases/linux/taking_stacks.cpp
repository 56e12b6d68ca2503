// Every create and destroy takes a stack and reads the name of the running test. Neither may harm a
// host whose stack ends in rubbish, or whose environment is changing.
#include <cstdint>
#include <cstdlib>
#include <string>

#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

// Coroutine libraries begin a stack with made-up values for the frame record's two words.
[[gnu::noinline]] void call_above_rubbish(int word, std::uintptr_t rubbish, void (*body)()) {
  volatile std::uintptr_t& slot = static_cast<std::uintptr_t*>(__builtin_frame_address(0))[word];
  const std::uintptr_t real = slot;
  slot = rubbish;
  body();
  slot = real;
}

void destroy_event_twice() {
  CUevent event = make_event();
  CHECK(cuEventDestroy(event));
  EXPECT(cuEventDestroy(event), CUDA_ERROR_INVALID_HANDLE);
}

}  // namespace

SCENARIOS {
  for (const auto& [name, word] : {std::pair{"frame-pointer", 0}, {"return-address", 1}}) {
    Scenario(std::string("stacks/rubbish-") + name)
        .bare(Ending::crashes)
        .reports({"double-destroy", {}, {{"created", "call_above_rubbish"}}})
        .runs_with_twin([word = word](bool mistaken) {
          for (const std::uintptr_t rubbish : {0xdeaddeaddeaddead, 0x1000UL, 0UL}) {
            call_above_rubbish(word, rubbish, [] { CHECK(cuEventDestroy(make_event())); });
          }
          if (mistaken) call_above_rubbish(word, 0xdeaddeaddeaddead, destroy_event_twice);
        });
  }

  // The real driver's own threads call getenv.
  Scenario("stacks/beside-setenv").needs(fake_driver).runs([] {
    std::atomic<int> creates{0};
    std::atomic<bool> done{false};
    on_threads(2, [&](int index) {
      for (; index == 0 && !done; ++creates) CHECK(cuEventDestroy(make_event()));
      if (index == 0) return;
      REQUIRE(eventually([&] { return creates > 0; }));
      for (int round = 0; round < rounds(300); ++round) {
        for (char name[] = "JOB_A"; name[4] <= 'Z'; ++name[4]) setenv(name, "1", 1);
        for (char name[] = "JOB_A"; name[4] <= 'Z'; ++name[4]) unsetenv(name);
      }
      done = true;
    });
  });
}
