// Streams and events that the host has destroyed.
#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

template <class Handle>
struct Use {
  const char* call;
  CUresult (*make)(Handle);
};

CUresult answer_for(bool dead) { return dead ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS; }

Report use_after_destroy(const char* call, const char* creator) {
  return {"use-after-destroy", {call}, {"used", "destroyed", {"created", creator}}, "error"};
}

CUresult free_on(CUstream stream) {
  CUdeviceptr memory = 0;
  CHECK(cuMemAllocAsync(&memory, 64, CU_STREAM_LEGACY));
  CHECK(cuStreamSynchronize(CU_STREAM_LEGACY));
  return cuMemFreeAsync(memory, stream);
}

CUresult launch_with_configuration(CUstream stream, CUevent completion) {
  CUlaunchAttribute attribute{.id = CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT};
  attribute.value.launchCompletionEvent.event = completion;
  const CUlaunchConfig configuration{1, 1, 1, 1, 1, 1, 0, stream, &attribute, completion ? 1U : 0U};
  return cuLaunchKernelEx(&configuration, kernel("do_nothing"), nullptr, nullptr);
}

// Each of these is known to crash the driver. The second is kokkos/kokkos 9268.
const Use<CUstream> crashing_uses[] = {
    {"cuStreamQuery", [](CUstream s) { return cuStreamQuery(s); }},
    {"cuStreamSynchronize", [](CUstream s) { return cuStreamSynchronize(s); }},
    {"cuEventRecord", [](CUstream s) { return cuEventRecord(make_event(), s); }},
    {"cuLaunchKernel", do_nothing},
    {"cuMemFreeAsync", free_on},
};

CUdeviceptr scratch() { return device_address(pinned_int()); }

const Use<CUstream> other_uses[] = {
    {"cuLaunchKernelEx", [](CUstream s) { return launch_with_configuration(s, nullptr); }},
    {"cuLaunchCooperativeKernel",
     [](CUstream s) {
       return cuLaunchCooperativeKernel(kernel("do_nothing"), 1, 1, 1, 1, 1, 1, 0, s, nullptr);
     }},
    {"cuLaunchHostFunc", [](CUstream s) { return cuLaunchHostFunc(s, [](void*) {}, nullptr); }},
    {"cuStreamWaitEvent", [](CUstream s) { return cuStreamWaitEvent(s, make_event(), 0); }},
    {"cuStreamWriteValue32", [](CUstream s) { return cuStreamWriteValue32(s, scratch(), 1, 0); }},
    {"cuMemcpyAsync", [](CUstream s) { return cuMemcpyAsync(scratch(), scratch(), 4, s); }},
    {"cuMemsetD32Async", [](CUstream s) { return cuMemsetD32Async(scratch(), 1, 1, s); }},
    {"cuGraphLaunch", [](CUstream s) { return cuGraphLaunch(instantiate(make_graph()), s); }},
    {"cuStreamGetFlags",
     [](CUstream s) {
       unsigned flags = 0;
       return cuStreamGetFlags(s, &flags);
     }},
    {"cuStreamGetCtx",
     [](CUstream s) {
       CUcontext context = nullptr;
       return cuStreamGetCtx(s, &context);
     }},
    {"cuStreamIsCapturing",
     [](CUstream s) {
       CUstreamCaptureStatus status{};
       return cuStreamIsCapturing(s, &status);
     }},
    {"cuStreamBeginCapture",
     [](CUstream s) { return cuStreamBeginCapture(s, CU_STREAM_CAPTURE_MODE_RELAXED); }},
    {"cuStreamEndCapture",
     [](CUstream s) {
       CUgraph graph = nullptr;
       return cuStreamEndCapture(s, &graph);
     }},
};

const Use<CUevent> event_uses[] = {
    {"cuEventQuery", [](CUevent e) { return cuEventQuery(e); }},
    {"cuEventSynchronize", [](CUevent e) { return cuEventSynchronize(e); }},
    {"cuStreamWaitEvent", [](CUevent e) { return cuStreamWaitEvent(make_stream(), e, 0); }},
    {"cuGraphAddEventRecordNode",
     [](CUevent e) {
       CUgraphNode node = nullptr;
       return cuGraphAddEventRecordNode(&node, make_graph(), nullptr, 0, e);
     }},
};

void first_owner_destroys(CUstream stream) { CHECK(cuStreamDestroy(stream)); }
CUresult second_owner_destroys(CUstream stream) { return cuStreamDestroy(stream); }

void declare_streams() {
  // rapidsai/rmm 932
  Scenario("dead/stream/destroyed-twice")
      .in_self_test()
      .bare(Ending::crashes)
      .reports({"double-destroy",
                {"cuStreamDestroy"},
                {{"destroyed again", "second_owner"},
                 from_another_thread("destroyed", "first_owner"),
                 {"created", "make_stream"}},
                "error"})
      .runs_with_twin([](bool mistaken) {
        CUstream stream = make_stream();
        if (mistaken) on_another_thread([&] { first_owner_destroys(stream); });
        EXPECT(second_owner_destroys(stream), answer_for(mistaken));
      });

  for (const auto& use : crashing_uses) {
    Scenario(std::string("dead/stream/") + use.call)
        .in_self_test(use.make == do_nothing)
        .bare(Ending::crashes)
        .reports(use_after_destroy(use.call, "make_stream"))
        .runs_with_twin([use](bool mistaken) {
          CUstream stream = make_stream();
          if (mistaken) CHECK(cuStreamDestroy(stream));
          EXPECT(use.make(stream), answer_for(mistaken));
          CHECK(cuCtxSynchronize());
        });
  }

  Scenario others("dead/stream/other-calls");
  for (const auto& use : other_uses) others.reports(use_after_destroy(use.call, "make_stream"));
  others.bare(Ending::crashes).runs_with_twin([](bool mistaken) {
    CUstream stream = make_stream();
    if (mistaken) CHECK(cuStreamDestroy(stream));
    for (const auto& use : other_uses)
      expect(use.make(stream), answer_for(mistaken), use.call, __FILE__, __LINE__);
    CHECK(cuCtxSynchronize());
  });

  Scenario("dead/stream/two-threads-race-to-destroy")
      .bare(Ending::unspecified)
      .reports({"double-destroy"})
      .runs([] {
        std::vector<CUstream> streams(100);
        for (CUstream& stream : streams) stream = make_stream();
        std::atomic<std::size_t> destroyed{0};
        Barrier start(2);
        on_threads(2, [&](int) {
          start.meet();
          for (CUstream stream : streams) destroyed += cuStreamDestroy(stream) == CUDA_SUCCESS;
        });
        REQUIRE(destroyed == streams.size());
      });
}

void declare_events() {
  Scenario("dead/event/destroyed-twice")
      .bare(Ending::crashes)
      .reports({"double-destroy", {"cuEventDestroy"}, {"destroyed again", "destroyed", "created"}})
      .runs_with_twin([](bool mistaken) {
        CUevent event = make_event();
        if (mistaken) CHECK(cuEventDestroy(event));
        EXPECT(cuEventDestroy(event), answer_for(mistaken));
      });

  Scenario("dead/event/cuEventRecord")
      .bare(Ending::crashes)
      .reports(use_after_destroy("cuEventRecord", "make_event"))
      .runs_with_twin([](bool mistaken) {
        CUevent event = make_event();
        if (mistaken) CHECK(cuEventDestroy(event));
        EXPECT(cuEventRecord(event, nullptr), answer_for(mistaken));
      });

  Scenario others("dead/event/other-calls");
  for (const auto& use : event_uses) others.reports(use_after_destroy(use.call, "make_event"));
  others.bare(Ending::unspecified).runs_with_twin([](bool mistaken) {
    CUevent event = make_event();
    if (mistaken) CHECK(cuEventDestroy(event));
    for (const auto& use : event_uses)
      expect(use.make(event), answer_for(mistaken), use.call, __FILE__, __LINE__);
  });

  Scenario("dead/event/in-a-launch-configuration")
      .bare(Ending::unspecified)
      .reports(use_after_destroy("cuLaunchKernelEx", ""))
      .runs_with_twin([](bool mistaken) {
        CUevent event = nullptr;
        CHECK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
        if (mistaken) CHECK(cuEventDestroy(event));
        EXPECT(launch_with_configuration(make_stream(), event), answer_for(mistaken));
        CHECK(cuCtxSynchronize());
      });
}

}  // namespace

SCENARIOS {
  declare_streams();
  declare_events();
}
