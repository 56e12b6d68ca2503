// Failures that the driver explains in its log.
#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

CUstream stream_of_another_context() {
  CUcontext other = nullptr;
  CHECK(cuCtxCreate(&other, nullptr, 0, 0));
  CUstream stream = make_stream();
  CHECK(cuCtxPopCurrent(&other));
  return stream;
}

CUresult invalid_if(bool mistaken) { return mistaken ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS; }

}  // namespace

SCENARIOS {
  Scenario("wrong-context/event-in-another-contexts-stream")
      .reports({"wrong-context",
                {"cuEventRecord was given event #1 of context #1 and stream #1 of context #2",
                 "did not come from expected device context"},
                {"called",
                 {"event #1 created", "make_event"},
                 {"stream #1 created", "stream_of_another_context"}},
                "warning"})
      .runs_with_twin([](bool mistaken) {
        CUstream foreign = stream_of_another_context();
        CUevent event = make_event();
        EXPECT(cuEventRecord(event, mistaken ? foreign : make_stream()), invalid_if(mistaken));
        CHECK(cuStreamWaitEvent(foreign, event, 0));
      });

  Scenario("wrong-context/function-in-another-contexts-stream")
      .reports({"wrong-context",
                {"cuLaunchKernel", "stream #1 of context #2", "that loaded CUFunction do_nothing"},
                {"called", {"stream #1 created", "stream_of_another_context"}}})
      .runs_with_twin([](bool mistaken) {
        CUfunction function =
            mistaken ? kernel("do_nothing") : kernel_of(load_kernel_library(), "do_nothing");
        EXPECT(launch(function, stream_of_another_context()), invalid_if(mistaken));
      });

  Scenario("wrong-context/other-failures-stay-silent").runs([] {
    CUstream foreign = stream_of_another_context();
    float time = 0;
    EXPECT(cuEventElapsedTime(&time, make_event(), make_event()), CUDA_ERROR_INVALID_HANDLE);
    CUgraph graph = nullptr;
    EXPECT(cuStreamEndCapture(foreign, &graph), CUDA_ERROR_ILLEGAL_STATE);
  });

  // Asking for a CUkernel's name as a CUfunction's, or the reverse, would be logged as an error.
  Scenario("wrong-context/naming-kernels-leaves-the-log-empty").runs([] {
    static std::atomic<int> lines;
    CUlogsCallbackHandle handle = nullptr;
    const CUlogsCallback count = [](void*, CUlogLevel, char*, std::size_t) { ++lines; };
    CHECK(cuLogsRegisterCallback(count, nullptr, &handle));
    CHECK(do_nothing(nullptr));
    CHECK(launch(kernel_of(load_kernel_library(), "do_nothing"), nullptr));
    REQUIRE(lines == 0);
    EXPECT(cuStreamDestroy(nullptr), CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(lines != 0);
  });
}
