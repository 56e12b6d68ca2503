// Order that calls give as a side effect, and waits for streams that are out of reach. Each shows
// through the full memory check: a free is a race without that order, and silent with it.
#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/host/buffers.hpp"

using namespace scenarios;

namespace {

Scenario races_unless_ordered(const std::string& name) {
  return Scenario("order/" + name)
      .set("CUGUARD_MEMORY_CHECK", "full")
      .reports({"free-while-in-use", {}, {"freed", "used*"}});
}

CUevent recorded_in(CUstream stream) {
  CUevent event = nullptr;
  CHECK(cuEventCreate(&event, CU_EVENT_DEFAULT));
  CHECK(cuEventRecord(event, stream));
  return event;
}

// Each orders `home` after the work in `user`. When mistaken, it makes a similar call that does
// not.
struct Edge {
  const char* name;
  void (*add)(CUstream user, CUstream home, bool mistaken);
};

void free_memory(CUstream, CUstream, bool mistaken) {
  CHECK(cuMemFree(mistaken ? 0 : Buffer().address));
}

void free_pool_memory(CUstream, CUstream, bool mistaken) {
  CHECK(cuMemFree(Buffer(mistaken ? Memory::pool : Memory::device).address));
}

void free_pinned_memory(CUstream, CUstream, bool mistaken) {
  const Buffer pinned(Memory::pinned);
  if (!mistaken) CHECK(pinned.release());
}

void copy_to_pageable_memory(CUstream user, CUstream, bool mistaken) {
  const Buffer to(mistaken ? Memory::pinned : Memory::pageable);
  CHECK(cuMemcpyDtoHAsync(to.on_host(), Buffer().address, sizeof(int), user));
}

void ask_for_elapsed_time(CUstream user, CUstream home, bool mistaken) {
  CUevent start = recorded_in(home);
  CUevent end = recorded_in(mistaken ? home : user);
  float time = 0;
  REQUIRE(eventually([&] { return cuEventElapsedTime(&time, start, end) == CUDA_SUCCESS; }));
}

// The wait is queued before the write that releases it.
void wait_for_value(CUstream user, CUstream home, bool mistaken) {
  const CUdeviceptr flag = device_address(pinned_int());
  if (!mistaken) CHECK(cuStreamWaitValue32(home, flag, 1, CU_STREAM_WAIT_VALUE_EQ));
  CHECK(cuStreamWriteValue32(user, flag, 1, 0));
}

void wait_for_context(CUstream, CUstream home, bool mistaken) {
  CUevent event = make_event();
  CHECK(cuCtxRecordEvent(current_context(), event));
  if (!mistaken) CHECK(cuStreamWaitEvent(home, event, 0));
}

void wait_for_host_function(CUstream user, CUstream home, bool mistaken) {
  static std::atomic<bool> has_run;
  CHECK(cuLaunchHostFunc(mistaken ? home : user, [](void*) { has_run = true; }, nullptr));
  REQUIRE(eventually([] { return has_run.load(); }));
}

void wait_for_launch_attribute(CUstream user, CUstream home, bool mistaken) {
  CUlaunchAttribute attribute{CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT};
  attribute.value.launchCompletionEvent.event = make_event();
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, user, &attribute, 1};
  CHECK(cuLaunchKernelEx(&config, kernel("do_nothing"), nullptr, nullptr));
  if (!mistaken) CHECK(cuStreamWaitEvent(home, attribute.value.launchCompletionEvent.event, 0));
}

void declare_edges() {
  const Edge edges[] = {{"free", free_memory},
                        {"free-unless-from-a-pool", free_pool_memory},
                        {"free-of-pinned-memory", free_pinned_memory},
                        {"copy-to-pageable-memory", copy_to_pageable_memory},
                        {"elapsed-time", ask_for_elapsed_time},
                        {"wait-for-a-value", wait_for_value},
                        {"context-event", wait_for_context},
                        {"host-function", wait_for_host_function},
                        {"launch-attribute", wait_for_launch_attribute}};
  for (const Edge& edge : edges) {
    Scenario scenario = races_unless_ordered(edge.name);
    // The GPU that was measured gives CUDA_ERROR_NOT_SUPPORTED for that attribute.
    if (edge.add == wait_for_launch_attribute) scenario.needs(fake_driver);
    scenario.runs_with_twin([edge](bool mistaken) {
      const Buffer buffer(Memory::pool);
      CUstream user = make_stream(), home = make_stream();
      CHECK(write_by_set(user, buffer.address));
      edge.add(user, home, mistaken);
      CHECK(cuMemFreeAsync(buffer.address, home));
      CHECK(cuCtxSynchronize());
    });
  }

  // A kernel's launch waits for it, and a set's does not.
  races_unless_ordered("launch-blocking")
      .set("CUDA_LAUNCH_BLOCKING", "1")
      .runs_with_twin([](bool mistaken) {
        const Buffer buffer(Memory::pool);
        CHECK((mistaken ? write_by_set : write_by_kernel)(make_stream(), buffer.address));
        CHECK(cuMemFreeAsync(buffer.address, make_stream()));
      });

  races_unless_ordered("event-partway-through-a-graph").runs_with_twin([](bool mistaken) {
    const Buffer buffer(Memory::pool);
    CUevent event = make_event();
    CUgraphExec executable = into_executable(capture_graph([&](CUstream stream) {
      CHECK(write_by_set(stream, buffer.address));
      CHECK(cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_EXTERNAL));
      return do_nothing(stream);
    }));
    CUstream home = make_stream();
    CHECK(cuGraphLaunch(executable, make_stream()));
    if (!mistaken) CHECK(cuStreamWaitEvent(home, event, 0));
    CHECK(cuMemFreeAsync(buffer.address, home));
    CHECK(cuCtxSynchronize());
  });
}

void declare_streams_out_of_reach() {
  for (const bool is_destroyed : {true, false}) {
    races_unless_ordered(is_destroyed ? "free-follows-a-destroyed-stream"
                                      : "free-follows-another-threads-stream")
        .bare(Ending::fails, "not CUDA_ERROR_NOT_READY")
        .runs([is_destroyed] {
          const Buffer buffer(Memory::pool);
          CUstream home = make_stream();
          CUstream user = is_destroyed ? make_stream() : CU_STREAM_PER_THREAD;
          static std::atomic<const HeldWork*> work;
          in_background([=] {
            const HeldWork held(user);
            CHECK(write_by_set(user, buffer.address));
            if (is_destroyed) CHECK(cuStreamDestroy(user));
            work = new HeldWork(held);
            // A thread's end may wait for its stream.
            REQUIRE(eventually([&] { return held.is_done(); }));
          });
          REQUIRE(eventually([] { return work != nullptr; }));
          CHECK(cuMemFreeAsync(buffer.address, home));
          if (!is_guarded()) CHECK(cuStreamSynchronize(home));
          EXPECT(cuStreamQuery(home), CUDA_ERROR_NOT_READY);
          work.load()->release();
          CHECK(cuStreamSynchronize(home));
        });
  }

  // An event in the legacy stream would invalidate the capture.
  races_unless_ordered("added-wait-harms-no-capture").runs([] {
    const Buffer buffer(Memory::pool);
    CUstream home = make_stream(), origin = make_stream(CU_STREAM_DEFAULT);
    CHECK(write_by_set(CU_STREAM_LEGACY, buffer.address));
    CHECK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_RELAXED));
    CHECK(cuMemFreeAsync(buffer.address, home));
    CHECK(cuGraphDestroy(end_capture(origin)));
  });
}

}  // namespace

SCENARIOS {
  declare_edges();
  declare_streams_out_of_reach();
}
