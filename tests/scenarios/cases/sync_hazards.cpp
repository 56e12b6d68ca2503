// No sync mode may harm a capture or deadlock.
#include <mutex>

#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

const Report warning{"stream-destroy-unsynchronized"};
const Report timeout{.check = "stream-sync-timeout", .severity = "warning"};

void require_capture_is_whole(CUstream origin) {
  volatile int* value = pinned_int();
  CHECK(add_one(origin, value));
  run_graph(end_capture(origin));
  REQUIRE(*value == 1);
}

void declare_captures(int mode, Device device) {
  const bool waits = mode == 4;
  const auto scenario = [&](const std::string& name) {
    return Scenario("sync/capture/" + name + "/mode-" + std::to_string(mode))
        .on(device)
        .sync_mode(mode);
  };

  scenario("own-thread").reports(warning).in_self_test(waits).runs([waits] {
    CUstream unrelated = make_stream();
    const HeldWork work(unrelated);
    CUstream origin = begin_capture();
    destroy_busy(unrelated, work, waits);
    require_capture_is_whole(origin);
  });

  scenario("another-thread").reports(warning).runs([waits] {
    CUstream unrelated = make_stream();
    const HeldWork work(unrelated);
    CUstream origin = begin_capture();
    on_another_thread([&] { destroy_busy(unrelated, work, waits); });
    require_capture_is_whole(origin);
  });

  scenario("idle-stream").runs([] {
    CUstream origin = make_stream(CU_STREAM_DEFAULT);
    CHECK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(cuStreamDestroy(make_stream(CU_STREAM_DEFAULT)));
    on_another_thread([] { CHECK(cuStreamDestroy(make_stream())); });
    require_capture_is_whole(origin);
  });

  scenario("captured-work-is-not-running").runs([] {
    CUstream origin = begin_capture();
    CUstream fork = fork_from(origin);
    wait_for(origin, fork);
    CHECK(cuStreamDestroy(fork));
    require_capture_is_whole(origin);
    CHECK(cuStreamDestroy(origin));
  });

  scenario("work-before-joining").reports(warning).runs([waits] {
    CUstream fork = make_stream();
    const HeldWork work(fork);
    CUstream origin = begin_capture();
    wait_for(fork, origin);
    CHECK(do_nothing(fork));
    wait_for(origin, fork);
    destroy_busy(fork, work, waits);
    require_capture_is_whole(origin);
  });

  scenario("work-before-a-finished-capture").reports(warning).runs([waits] {
    CUstream origin = make_stream();
    const HeldWork work(origin);
    CHECK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(cuGraphDestroy(end_capture(origin)));
    destroy_busy(origin, work, waits);
    CHECK(cuCtxSynchronize());
  });

  scenario("another-thread-keeps-capturing").reports(warning).runs([waits] {
    std::atomic<bool> finished{false};
    Barrier start(2);
    on_threads(2, [&](int index) {
      start.meet();
      for (int round = 0; index == 0 && round < 3; ++round) {
        CUstream stream = make_stream();
        destroy_busy(stream, HeldWork(stream), waits);
      }
      if (index == 0) finished = true;
      for (CUstream origin = make_stream(); !finished;) {
        CHECK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
        CHECK(do_nothing(origin));
        pause_ms(1);
        CHECK(cuGraphDestroy(end_capture(origin)));
      }
    });
  });

  scenario("work-before-beginning").reports(warning).reports({"capture-abandoned"}).runs([waits] {
    CUstream origin = make_stream();
    const HeldWork work(origin);
    CHECK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(do_nothing(origin));
    destroy_busy(origin, work, waits);
    CHECK(cuCtxSynchronize());
  });
}

Scenario impatient(const std::string& name) {
  return Scenario("sync/no-deadlock/" + name)
      .on(Device::emulated)
      .sync_mode(3)
      .set("CUGUARD_SYNC_TIMEOUT", "0.2")
      .reports(timeout);
}

void declare_deadlocks() {
  impatient("in-own-host-function").tolerates("callback-calls-cuda").runs([] {
    static std::atomic<CUresult> result{CUDA_ERROR_NOT_READY};
    static std::atomic<bool> queued{false};
    CUstream stream = make_stream();
    const CUhostFn destroy = [](void* own) {
      REQUIRE(eventually([] { return queued.load(); }));
      result = cuStreamDestroy(static_cast<CUstream>(own));
    };
    volatile int* later = pinned_int();
    CHECK(cuLaunchHostFunc(stream, destroy, stream));
    CHECK(add_one(stream, later));
    queued = true;
    REQUIRE(eventually([&] { return *later == 1; }));
    CHECK(result.load());
  });

  impatient("work-waits-for-the-host").in_self_test().runs([] {
    CUstream stream = make_stream();
    destroy_busy(stream, HeldWork(stream), false);
    CHECK(cuCtxSynchronize());
  });

  impatient("host-function-wants-our-lock").tolerates("callback-stalled").runs([] {
    static std::mutex mutex;
    CUstream stream = make_stream();
    {
      const std::lock_guard held(mutex);
      CHECK(cuLaunchHostFunc(stream, [](void*) { const std::lock_guard wanted(mutex); }, nullptr));
      CHECK(cuStreamDestroy(stream));
    }
    CHECK(cuCtxSynchronize());
  });

  impatient("exit-during-the-background-wait").runs([] {
    CUstream stream = make_stream();
    const HeldWork never_released(stream);
    CHECK(cuStreamDestroy(stream));
  });

  impatient("reset-after-the-background-wait-began").runs([] {
    CUstream stream = make_stream();
    destroy_busy(stream, HeldWork(stream), false);
    CHECK(cuDevicePrimaryCtxReset(0));
    pause_ms(50);
  });
}

}  // namespace

SCENARIOS {
  declare_captures(1, Device::full);
  declare_captures(4, Device::emulated);
  declare_deadlocks();
}
