// Clean-up calls during a capture are mended where that is harmless, and named where it is not.
#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

Report mended(const char* call) { return {"destroy-during-capture", {call}, {"began"}, "warning"}; }

// Runs `clean_up` in the middle of a capture, or in the twin just before it.
void capture_around(bool in_the_middle, const std::function<void()>& clean_up) {
  volatile int* value = pinned_int();
  if (!in_the_middle) clean_up();
  CUstream origin = begin_capture();
  CHECK(add_one(origin, value));
  if (in_the_middle) clean_up();
  REQUIRE(thread_capture_mode() == CU_STREAM_CAPTURE_MODE_GLOBAL);
  CHECK(add_one(origin, value));
  run_graph(end_capture(origin));
  REQUIRE(*value == 2);
}

}  // namespace

SCENARIOS {
  // pytorch/pytorch 161037
  for (const bool other_thread : {false, true}) {
    Scenario(std::string("capture/clean-up/executable") +
             (other_thread ? "-on-another-thread" : ""))
        .in_self_test(!other_thread)
        .bare(Ending::fails)
        .reports(mended("cuGraphExecDestroy"))
        .runs_with_twin([other_thread](bool mistaken) {
          CUgraph graph = make_graph();
          const Token& token = give_token(graph);
          CUgraphExec old = instantiate(graph);
          CHECK(cuGraphDestroy(graph));
          const auto collect = [&] { CHECK(cuGraphExecDestroy(old)); };
          capture_around(mistaken, [&] { other_thread ? on_another_thread(collect) : collect(); });
          REQUIRE(token.ended_once());
        });
  }

  // google-deepmind/mujoco_warp 425
  Scenario("capture/clean-up/unused-module")
      .bare(Ending::fails)
      .reports(mended("cuModuleUnload"))
      .runs_with_twin([](bool mistaken) {
        CUmodule module = load_kernels();
        capture_around(mistaken, [&] { CHECK(cuModuleUnload(module)); });
      });

  for (const bool in_use : {false, true}) {
    Scenario(std::string("capture/clean-up/library-") + (in_use ? "in-use" : "unused"))
        .bare(in_use ? Ending::fine : Ending::fails)
        .reports(in_use ? Report{"capture-invalidated", {"cuLibraryUnload"}}
                        : mended("cuLibraryUnload"))
        .runs([in_use] {
          CUlibrary launched = load_kernel_library();
          CUlibrary other = load_kernel_library();
          CUfunction function = kernel_of(launched, "do_nothing");
          CUstream origin = begin_capture();
          CHECK(launch(function, origin));
          REQUIRE((cuLibraryUnload(in_use ? launched : other) != CUDA_SUCCESS) == in_use);
          if (!in_use) return run_graph(end_capture(origin));
          EXPECT(end_failed_capture(origin), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        });
  }

  Scenario("capture/clean-up/module-in-use")
      .reports({"capture-invalidated", {"cuModuleUnload"}, {"invalidated"}})
      .runs([] {
        CUmodule module = load_kernels();
        CUfunction function = nullptr;
        CHECK(cuModuleGetFunction(&function, module, "do_nothing"));
        CUstream origin = begin_capture();
        CHECK(launch(function, origin));
        REQUIRE(cuModuleUnload(module) != CUDA_SUCCESS);
        EXPECT(end_failed_capture(origin), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
      });

  Scenario("capture/clean-up/memory-is-not-freed")
      .reports({"capture-invalidated", {"cuMemFree"}, {"invalidated"}})
      .runs_with_twin([](bool mistaken) {
        CUdeviceptr memory = 0;
        CHECK(cuMemAlloc(&memory, 64));
        CUstream origin = begin_capture();
        CHECK(cuMemsetD32Async(memory, 1, 1, origin));
        if (!mistaken) run_graph(end_capture(origin));
        REQUIRE((cuMemFree(memory) != CUDA_SUCCESS) == mistaken);
        if (mistaken) EXPECT(end_failed_capture(origin), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
      });

  Scenario("capture/clean-up/harmless-destroys").runs([] {
    CUstream stream = make_stream();
    CUevent event = make_event();
    CUgraph graph = make_graph();
    capture_around(true, [&] {
      CHECK(cuStreamDestroy(stream));
      CHECK(cuEventDestroy(event));
      CHECK(cuGraphDestroy(graph));
    });
  });

  Scenario("capture/clean-up/where-the-modes-allow-it").runs([] {
    CUgraphExec executables[3];
    for (CUgraphExec& executable : executables) executable = instantiate(make_graph());

    CUstream origin = begin_capture(CU_STREAM_CAPTURE_MODE_RELAXED);
    CHECK(cuGraphExecDestroy(executables[0]));
    end_capture(origin);

    origin = begin_capture(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    on_another_thread([&] { CHECK(cuGraphExecDestroy(executables[1])); });
    end_capture(origin);

    origin = begin_capture();
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CHECK(cuThreadExchangeStreamCaptureMode(&mode));
    CHECK(cuGraphExecDestroy(executables[2]));
    REQUIRE(thread_capture_mode() == CU_STREAM_CAPTURE_MODE_RELAXED);
    end_capture(origin);
  });
}
