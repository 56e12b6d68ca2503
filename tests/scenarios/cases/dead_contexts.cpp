// A context takes its streams, events and executable graphs with it, and nothing else.
#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

// fangq/mcx 188
void other_library_resets() { CHECK(cuDevicePrimaryCtxReset(0)); }
void other_library_releases() { CHECK(cuDevicePrimaryCtxRelease(0)); }

// The host did not destroy the handle before, so either name describes its destroy.
Report destroyed_by(const char* function, const char* call) {
  return {"double-destroy|use-after-destroy", {call}, {{"destroyed", function}, "created"}};
}

template <class Handle>
void declare_reset(const std::string& kind, Handle (*make)(), CUresult (*destroy)(Handle),
                   const char* call, CUresult refusal) {
  Scenario("dead/context/reset-under-" + kind)
      .in_self_test(kind == "stream")
      .bare(Ending::crashes)
      .reports(destroyed_by("other_library_resets", call))
      .runs_with_twin([=](bool mistaken) {
        Handle handle = make();
        if (!mistaken) CHECK(destroy(handle));
        other_library_resets();
        if (mistaken) EXPECT(destroy(handle), refusal);
        use_device();
        CHECK(destroy(make()));
      });
}

CUcontext create_context() {
  CUcontext context = nullptr;
  CHECK(cuCtxCreate(&context, nullptr, 0, 0));
  return context;
}

CUgreenCtx create_green_context() {
  CUdevResource resource{};
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CHECK(cuDeviceGetDevResource(0, &resource, CU_DEV_RESOURCE_TYPE_SM));
  CHECK(cuDevResourceGenerateDesc(&description, &resource, 1));
  CHECK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  return green;
}

}  // namespace

SCENARIOS {
  declare_reset<CUstream>(
      "stream", [] { return make_stream(); }, cuStreamDestroy, "cuStreamDestroy",
      CUDA_ERROR_INVALID_HANDLE);
  declare_reset<CUevent>("event", make_event, cuEventDestroy, "cuEventDestroy",
                         CUDA_ERROR_INVALID_HANDLE);
  declare_reset<CUgraphExec>(
      "executable", [] { return instantiate(make_graph()); }, cuGraphExecDestroy,
      "cuGraphExecDestroy", CUDA_ERROR_INVALID_VALUE);

  Scenario("dead/context/launch-after-reset-and-new-streams")
      .bare(Ending::unspecified)
      .reports({"use-after-destroy", {"cuLaunchKernel"}, {{"destroyed", "other_library_resets"}}})
      .runs([] {
        CUstream stream = make_stream();
        other_library_resets();
        use_device();
        for (int round = 0; round < 20; ++round) CHECK(do_nothing(make_stream()));
        EXPECT(do_nothing(stream), CUDA_ERROR_INVALID_HANDLE);
      });

  Scenario("dead/context/last-release")
      .bare(Ending::crashes)
      .reports(destroyed_by("other_library_releases", "cuStreamDestroy"))
      .runs_with_twin([](bool mistaken) {
        CUstream stream = make_stream();
        if (!mistaken) use_device();
        other_library_releases();
        EXPECT(cuStreamDestroy(stream), mistaken ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS);
      });

  Scenario("dead/context/destroyed")
      .needs(cuda_13)
      .bare(Ending::unspecified)
      .reports({"use-after-destroy", {"cuStreamQuery"}, {"used", "destroyed", "created"}})
      .runs_with_twin([](bool mistaken) {
        CUstream of_primary = make_stream();
        CUcontext context = create_context();
        CUstream stream = make_stream();
        CHECK(cuCtxDestroy(context));
        if (mistaken) EXPECT(cuStreamQuery(stream), CUDA_ERROR_INVALID_HANDLE);
        CHECK(cuStreamDestroy(of_primary));
      });

  Scenario("dead/context/reset-spares-other-devices")
      .needs(fake_driver)
      .set("FAKE_CUDA_DEVICES", "2")
      .runs([] {
        CUstream stream = make_stream();
        CUgraphExec executable = instantiate(make_graph());
        CUcontext first = current_context();
        use_device(1);
        CHECK(cuDevicePrimaryCtxReset(1));
        CHECK(cuCtxSetCurrent(first));
        CHECK(cuGraphLaunch(executable, stream));
        CHECK(cuStreamSynchronize(stream));
        CHECK(cuStreamDestroy(stream));
      });

  // The driver copes with these itself, and its answer must stand.
  Scenario("dead/context/green").needs(cuda_13).tolerates("use-after-destroy").runs([] {
    CUgreenCtx green = create_green_context();
    CUstream stream = nullptr;
    CHECK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
    CUstream of_primary = make_stream();
    CHECK(cuGreenCtxDestroy(green));
    EXPECT(cuStreamQuery(stream), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    CHECK(cuStreamDestroy(of_primary));
  });

  Scenario("dead/context/green-after-its-streams").needs(cuda_13).runs([] {
    for (int life = 0; life < 3; ++life) {
      CUgreenCtx green = create_green_context();
      for (int round = 0; round < 100; ++round) {
        CUstream stream = nullptr;
        CHECK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
        CHECK(cuStreamDestroy(stream));
      }
      CHECK(cuGreenCtxDestroy(green));
    }
  });

  // A green context holds the primary one, so the host's release is not the last.
  Scenario("dead/context/release-under-a-green-context").needs(cuda_13).runs([] {
    CUstream stream = make_stream();
    CUgreenCtx green = create_green_context();
    other_library_releases();
    CHECK(cuStreamDestroy(stream));
    CHECK(cuGreenCtxDestroy(green));
  });
}
