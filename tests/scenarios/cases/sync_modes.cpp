// What each sync mode does when a stream is destroyed with work in flight.
#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

const char* const mode_variable = "CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE";
const Report warning{.check = "stream-destroy-unsynchronized",
                     .stacks = {{"destroyed", "destroy_busy"}, {"created", "make_stream"}},
                     .severity = "warning"};

void destroy_new_busy_stream(bool waits) {
  CUstream stream = make_stream();
  destroy_busy(stream, HeldWork(stream), waits);
}

void declare_table() {
  for (const Device device : {Device::full, Device::limited, Device::emulated}) {
    for (int mode = 0; mode <= 4; ++mode) {
      const bool limited = device != Device::full;
      const bool warns = mode == 1 || (limited && (mode == 2 || mode == 4));
      const bool waits = limited && mode >= 3;
      Scenario scenario("sync/mode-" + std::to_string(mode) + "/" + name_of(device));
      scenario.on(device).sync_mode(mode).in_self_test(device == Device::emulated);
      if (warns) scenario.reports(warning);
      if (waits) scenario.bare(Ending::fails);
      if (!warns && !waits) {
        scenario.runs([] { destroy_new_busy_stream(false); });
        continue;
      }
      scenario.runs_with_twin([waits](bool mistaken) {
        if (mistaken) return destroy_new_busy_stream(waits);
        CUstream stream = make_stream();
        CHECK(do_nothing(stream));
        CHECK(cuStreamSynchronize(stream));
        CHECK(cuStreamDestroy(stream));
        CHECK(cuStreamDestroy(make_stream()));
      });
    }
  }
}

// Each blocking stream's event records, cuguard's own too, stay pending behind the legacy stream.
void destroy_streams_that_ran_nothing() {
  CUstream recorder = make_stream(CU_STREAM_DEFAULT);
  CUstream waiter = make_stream();
  CUstream fork = make_stream(CU_STREAM_DEFAULT);
  CUstream origin = make_stream();
  const HeldWork unrelated(CU_STREAM_LEGACY);
  wait_for(waiter, recorder);
  CHECK(cuStreamDestroy(recorder));
  CHECK(cuStreamDestroy(waiter));

  CHECK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
  wait_for(fork, origin);
  wait_for(origin, fork);
  CHECK(cuStreamDestroy(fork));
  CHECK(cuGraphDestroy(end_capture(origin)));
  unrelated.release();
  CHECK(cuCtxSynchronize());
}

void declare_idle_streams() {
  for (const Device device : {Device::full, Device::limited, Device::emulated}) {
    for (int mode = 1; mode <= 4; ++mode) {
      Scenario("sync/no-work-of-its-own/mode-" + std::to_string(mode) + "/" + name_of(device))
          .on(device)
          .sync_mode(mode)
          .set("CUGUARD_SYNC_TIMEOUT", "0.2")
          .runs(destroy_streams_that_ran_nothing);
    }
  }
}

// The work has finished each time, so no query could tell the two apart.
void declare_proofs() {
  using Proof = void (*)(CUstream);
  const std::pair<const char*, Proof> proofs[] = {
      {"context", [](CUstream) { CHECK(cuCtxSynchronize()); }},
      {"query",
       [](CUstream stream) {
         REQUIRE(eventually([&] { return cuStreamQuery(stream) == CUDA_SUCCESS; }));
       }},
      {"another-stream",
       [](CUstream stream) {
         CUstream waiter = make_stream();
         wait_for(waiter, stream);
         CHECK(cuStreamSynchronize(waiter));
       }},
      // The host function is still running when the stream is destroyed.
      {"host-function", [](CUstream stream) {
         static std::atomic<bool> has_begun;
         const CUhostFn signal = [](void*) {
           has_begun = true;
           pause_ms(50);
         };
         CHECK(cuLaunchHostFunc(stream, signal, nullptr));
         REQUIRE(eventually([] { return has_begun.load(); }));
       }}};
  for (const auto& [name, proof] : proofs) {
    Scenario(std::string("sync/finished-work-on-a-full-device/") + name)
        .on(Device::full)
        .sync_mode(1)
        .reports({warning.check, {}, {{"launched", "HeldWork"}}})
        .runs_with_twin([prove = proof](bool mistaken) {
          CUstream stream = make_stream();
          const HeldWork work(stream);
          work.release();
          REQUIRE(eventually([&] { return work.is_done(); }));
          if (!mistaken) prove(stream);
          CHECK(cuStreamDestroy(stream));
          CHECK(cuCtxSynchronize());
        });
  }
}

void declare_two_devices() {
  for (const int owner : {0, 1}) {
    const bool limited = owner == 1;
    Scenario scenario(std::string("sync/judged-by-own-device/") + (limited ? "limited" : "full"));
    if (limited) scenario.bare(Ending::fails).reports(warning);
    scenario.needs(fake_driver)
        .set("FAKE_CUDA_DEVICES", "2")
        .set("FAKE_CUDA_CONCURRENT_MANAGED_ACCESS", "1,0")
        .sync_mode(4)
        .cold()
        .runs([owner, limited] {
          use_device(owner);
          CUstream stream = make_stream();
          const HeldWork work(stream);
          CUcontext other = use_device(1 - owner);
          destroy_busy(stream, work, limited);
          REQUIRE(current_context() == other);
        });
  }
}

void declare_values() {
  for (const char* value : {"5", "-1", "fast", "1.5", "4x", "4294967300"}) {
    Scenario(std::string("sync/bad-value/") + value)
        .on(Device::emulated)
        .set(mode_variable, value)
        .complains({mode_variable, value, "0, 1, 2, 3"})
        .runs([] { destroy_new_busy_stream(false); });
  }
  Scenario("sync/empty-value").on(Device::emulated).set(mode_variable, "").runs([] {
    destroy_new_busy_stream(false);
  });
  Scenario("sync/value-with-spaces-and-cr")
      .on(Device::emulated)
      .set(mode_variable, " 4 \r")
      .reports(warning)
      .runs([] { destroy_new_busy_stream(true); });
}

}  // namespace

SCENARIOS {
  declare_table();
  declare_idle_streams();
  declare_proofs();
  declare_two_devices();
  declare_values();

  Scenario("sync/emulation-reads-as-limited").on(Device::emulated).in_self_test().runs([] {
    REQUIRE(device_is_limited());
  });

  Scenario("sync/no-current-context").on(Device::emulated).sync_mode(4).reports(warning).runs([] {
    CUstream stream = make_stream();
    const HeldWork work(stream);
    CHECK(cuCtxSetCurrent(nullptr));
    destroy_busy(stream, work, true);
    REQUIRE(current_context() == nullptr);
  });

  Scenario("sync/waits-for-no-other-stream").on(Device::emulated).sync_mode(3).runs([] {
    const HeldWork unrelated(make_stream());
    destroy_new_busy_stream(true);
    REQUIRE(!unrelated.is_done());
    unrelated.release();
    CHECK(cuCtxSynchronize());
  });

  Scenario("sync/warns-once-for-each-place")
      .sync_mode(1)
      .reports({.check = warning.check, .times = 2})
      .runs([] {
        for (int round = 0; round < 3; ++round) destroy_new_busy_stream(false);
        destroy_new_busy_stream(false);
      });

  Scenario("sync/default-streams-cannot-be-destroyed").on(Device::emulated).sync_mode(4).runs([] {
    const HeldWork work(CU_STREAM_LEGACY);
    for (CUstream stream : {CUstream{}, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
      EXPECT(cuStreamDestroy(stream), CUDA_ERROR_INVALID_HANDLE);
    }
    work.release();
    CHECK(cuCtxSynchronize());
  });

  for (const Device device : {Device::limited, Device::emulated}) {
    Scenario("sync/finished-but-never-synchronized/" + name_of(device))
        .on(device)
        .sync_mode(2)
        .reports({warning.check})
        .runs_with_twin([](bool mistaken) {
          CUstream stream = make_stream();
          const HeldWork work(stream);
          work.release();
          REQUIRE(eventually([&] { return work.is_done(); }));
          pause_ms(20);
          if (!mistaken) CHECK(cuCtxSynchronize());
          CHECK(cuStreamDestroy(stream));
        });
  }
}
