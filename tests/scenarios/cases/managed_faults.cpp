// What becomes of a touch of managed memory that the GPU holds: explained, prevented or healed.
#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

const char* const busy_check = "managed-access-while-busy";
const Report healed{busy_check, {}, {{"accessed", "touch"}, "allocated", "launched"}, "warning"};

int touch(const volatile int* memory) { return *memory; }

// NVIDIA/cuda-python 1539; under emulation also OpenDiS/OpenDiS 17.
void launch_and_drop_stream(volatile int* memory) {
  CUstream stream = make_stream();
  CHECK(add_one(stream, memory));
  CHECK(cuStreamDestroy(stream));
}

void drop_stream_then_touch() {
  volatile int* memory = managed_int();
  launch_and_drop_stream(memory);
  REQUIRE(touch(memory) == 1);
}

Scenario on(Device device, const std::string& name) {
  return Scenario("managed/" + name + "/" + name_of(device)).on(device).bare(Ending::crashes);
}

void declare_story(Device device) {
  const Report explanation{busy_check,
                           {"add_one"},
                           {{"accessed", "touch"},
                            {"allocated", "managed_int"},
                            {"launched", "launch_and_drop_stream"},
                            {"destroyed", "launch_and_drop_stream"}},
                           "error"};
  for (int mode = 0; mode <= 4; ++mode) {
    Scenario scenario = on(device, "dropped-stream/mode-" + std::to_string(mode));
    if (mode <= 2) scenario.guarded(Ending::crashes).reports(explanation);
    if (mode != 0 && mode != 3) scenario.reports({"stream-destroy-unsynchronized"});
    scenario.sync_mode(mode).in_self_test(device == Device::emulated).runs(drop_stream_then_touch);
  }

  on(device, "dropped-stream/ignored")
      .set("CUGUARD_MANAGED_FAULT", "ignore")
      .guarded(Ending::crashes)
      .prints("armed")
      .runs([] {
        volatile int* memory = managed_int();
        launch_and_drop_stream(memory);
        say("armed");
        touch(memory);
      });

  on(device, "dropped-stream/wait-finishes-in-the-background")
      .sync_mode(3)
      .set("CUGUARD_SYNC_TIMEOUT", "0.1")
      .bare(Ending::hangs)
      .reports({"stream-sync-timeout"})
      .runs([] {
        volatile int* memory = managed_int();
        CUstream stream = make_stream();
        const HeldWork work(stream, memory);
        CHECK(cuStreamDestroy(stream));
        work.release();
        hangs_here_if_bare();
        REQUIRE(eventually([&] { return is_open(memory); }));
        REQUIRE(touch(memory) == 1);
      });

  on(device, "unrelated-fault").guarded(Ending::crashes).prints("armed").runs([] {
    launch_and_drop_stream(managed_int());
    say("armed");
    touch(nullptr);
  });
}

void declare_heal(Device device) {
  const auto healing = [device](const std::string& name) {
    return on(device, "heal/" + name).set("CUGUARD_MANAGED_FAULT", "heal");
  };

  healing("dropped-stream")
      .in_self_test(device == Device::emulated)
      .reports(healed)
      .runs(drop_stream_then_touch);

  healing("waits-and-reports-once").reports(healed).runs_with_twin([](bool mistaken) {
    volatile int* memory = managed_int();
    CUstream stream = make_stream();
    for (int round = 1; round <= 3; ++round) {
      HeldWork(stream, memory).release_soon();
      if (!mistaken) CHECK(cuStreamSynchronize(stream));
      REQUIRE(touch(memory) == round);
    }
  });

  healing("many-threads-one-launch").reports(healed).runs([] {
    volatile int* memory = managed_int();
    HeldWork(make_stream(), memory).release_soon();
    on_threads(8, [&](int) { REQUIRE(touch(memory) == 1); });
  });

  healing("many-threads-launching").reports(healed).runs([] {
    std::vector<volatile int*> counters(4);
    for (auto& counter : counters) counter = managed_int();
    on_threads(4, [&](int index) {
      CUstream stream = make_stream();
      for (int round = 1; round <= rounds(25); ++round) {
        CHECK(add_one(stream, counters[index]));
        REQUIRE(touch(counters[index]) == round);
      }
    });
  });

  // grgalex/nvshare 22
  for (const bool same_stream : {false, true}) {
    healing(same_stream ? "work-before-a-capture" : "beside-a-capture")
        .reports(healed)
        .runs([same_stream] {
          volatile int* memory = managed_int();
          CUstream origin = make_stream();
          HeldWork(same_stream ? origin : make_stream(), memory).release_soon();
          CHECK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
          CHECK(add_one(origin, memory));
          REQUIRE(touch(memory) == 1);
          CHECK(add_one(origin, memory));
          run_graph(end_capture(origin));
          REQUIRE(*memory == 3);
        });
  }

  // Only emulated pages can be opened while the GPU is busy.
  const bool opens = device == Device::emulated;
  const Ending ending = opens ? Ending::fine : Ending::crashes;
  const Report stopped{
      busy_check, {"still running"}, {{"accessed", "touch"}}, opens ? "warning" : "error"};
  healing("work-waits-for-the-toucher")
      .set("CUGUARD_SYNC_TIMEOUT", "0.3")
      .guarded(ending)
      .reports(stopped)
      .runs([] {
        volatile int* memory = managed_int();
        CUstream stream = make_stream();
        const HeldWork work(stream, memory);
        REQUIRE(touch(memory) == 0);
        work.release();
        CHECK(cuStreamSynchronize(stream));
        CHECK(do_nothing(stream));
        REQUIRE(is_open(memory) && *memory == 1);
      });

  healing("hints-are-dropped").needs(cuda_13).bare(Ending::fails).runs([] {
    const CUdeviceptr memory = device_address(managed_int());
    constexpr CUmemLocation present{CU_MEM_LOCATION_TYPE_DEVICE, 0};
    constexpr CUmemLocation absent{CU_MEM_LOCATION_TYPE_DEVICE, 99};
    CHECK(cuMemPrefetchAsync(memory, sizeof(int), present, 0, nullptr));
    CHECK(cuMemAdvise(memory, sizeof(int), CU_MEM_ADVISE_SET_PREFERRED_LOCATION, present));
    CHECK(cuMemAdvise(memory, sizeof(int), CU_MEM_ADVISE_SET_ACCESSED_BY, present));
    EXPECT(cuMemPrefetchAsync(memory, sizeof(int), absent, 0, nullptr), CUDA_ERROR_INVALID_DEVICE);
  });

  healing("work-waits-for-the-host-function")
      .set("CUGUARD_SYNC_TIMEOUT", "0.3")
      .guarded(ending)
      .reports(stopped)
      .runs([] {
        static volatile int* memory = managed_int();
        CUstream other = make_stream();
        static const HeldWork work(make_stream(), memory);
        const CUhostFn touch_then_release = [](void*) {
          touch(memory);
          work.release();
        };
        CHECK(cuLaunchHostFunc(other, touch_then_release, nullptr));
        REQUIRE(eventually([] { return is_open(memory); }));
        CHECK(cuCtxSynchronize());
      });
}

}  // namespace

SCENARIOS {
  for (const Device device : {Device::limited, Device::emulated}) {
    declare_story(device);
    declare_heal(device);
  }

  Scenario("managed/full-device-is-left-alone").needs(fake_driver).sync_mode(4).runs([] {
    volatile int* memory = managed_int();
    launch_and_drop_stream(memory);
    REQUIRE(eventually([&] { return touch(memory) == 1; }));
  });

  Scenario("managed/work-on-a-second-limited-device")
      .needs(fake_driver)
      .on(Device::limited)
      .set("FAKE_CUDA_DEVICES", "2")
      .bare(Ending::crashes)
      .guarded(Ending::crashes)
      .reports({busy_check, {"do_nothing"}})
      .runs_with_twin([](bool mistaken) {
        volatile int* memory = managed_int();
        CUcontext first = current_context();
        use_device(1);
        CHECK(do_nothing(make_stream()));
        if (mistaken) CHECK(cuCtxSetCurrent(first));
        CHECK(cuCtxSynchronize());
        touch(memory);
      });
}
