// A context takes its streams, events and executable graphs with it, and nothing else.
#define CUDA_ENABLE_DEPRECATED
#include <cstring>

#include "tests/fake_driver/interop.hpp"
#include "tests/fake_driver/newer_cuda.hpp"
#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/os/os.hpp"

// No one driver exports all the graphics creators, so they cannot be linked.
#define EXPORTED(name) \
  reinterpret_cast<decltype(&(name))>(os::find_symbol(os::open_driver(), #name))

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

CUgraph graph_of_a_kernel() {
  CUstream origin = begin_capture();
  CHECK(do_nothing(origin));
  return end_capture(origin);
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

constexpr Need cuda_13_0{"a CUDA 13.0 driver",
                         [](const Machine& machine) { return machine.driver_version == 13000; }};
constexpr Need cuda_13_1{"a CUDA 13.1 driver", [](const Machine& machine) {
                           return machine.fake || machine.driver_version >= 13010;
                         }};

CUstream make_green_stream(CUgreenCtx green) {
  CUstream stream = nullptr;
  CHECK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
  return stream;
}

void declare_green() {
  Scenario("dead/context/green-streams-are-the-hosts-to-destroy")
      .needs(cuda_13_1)
      .set("FAKE_CUDA_VERSION", "13010")
      .runs([] {
        CUgreenCtx green = create_green_context();
        CUstream stream = make_green_stream(green);
        CHECK(cuGreenCtxDestroy(green));
        EXPECT(cuStreamQuery(stream), CUDA_ERROR_STREAM_DETACHED);
        CHECK(cuStreamDestroy(stream));
      });

  Scenario("dead/context/green-spares-its-captures-graph")
      .needs(cuda_13_0)
      .reports({"capture-abandoned", {"its context ended"}})
      .runs([] {
        CUgreenCtx green = create_green_context();
        CUgraph graph = make_graph();
        CUgraphNode node = add_empty_node(graph);
        CHECK(cuStreamBeginCaptureToGraph(make_green_stream(green), graph, nullptr, nullptr, 0,
                                          CU_STREAM_CAPTURE_MODE_RELAXED));
        CHECK(cuGreenCtxDestroy(green));
        std::size_t count = 0;
        CHECK(cuGraphGetNodes(graph, nullptr, &count));
        REQUIRE(count == 1);
        CUgraphNodeType type{};
        CHECK(cuGraphNodeGetType(node, &type));
      });

  Scenario("dead/context/green-forbids-a-reset").needs(cuda_13).runs([] {
    CUgreenCtx green = create_green_context();
    CUcontext context = nullptr;
    CHECK(cuCtxFromGreenCtx(&context, green));
    CHECK(cuCtxSetCurrent(context));
    for (int round = 0; round < 200; ++round) CHECK(cuEventDestroy(make_event()));
    CUevent event = make_event();
    CUstream stream = make_stream();
    EXPECT(cuDevicePrimaryCtxReset(0), CUDA_ERROR_NOT_PERMITTED);
    CHECK(cuStreamDestroy(stream));
    use_device();
    CHECK(cuGreenCtxDestroy(green));
    CHECK(cuEventRecord(event, nullptr));
    CHECK(cuEventDestroy(event));
  });
}

void declare_other_creators() {
  using Create = CUresult (*)(CUcontext*);
  const std::pair<const char*, Create> creators[] = {
      {"gl", [](CUcontext* out) { return EXPORTED(cuGLCtxCreate_v2)(out, 0, 0); }},
      {"vdpau",
       [](CUcontext* out) { return EXPORTED(cuVDPAUCtxCreate_v2)(out, 0, 0, 7, nullptr); }},
      {"d3d9",
       [](CUcontext* out) { return EXPORTED(cuD3D9CtxCreate_v2)(out, nullptr, 0, nullptr); }},
      {"d3d10",
       [](CUcontext* out) { return EXPORTED(cuD3D10CtxCreate)(out, nullptr, 0, nullptr); }},
      {"d3d11",
       [](CUcontext* out) { return EXPORTED(cuD3D11CtxCreateOnDevice)(out, 0, nullptr, 0); }}};
  for (const auto& creator : creators) {
    Scenario(std::string("dead/context/for-graphics/") + creator.first)
        .needs(fake_driver)
        .bare(Ending::crashes)
        .reports({"use-after-destroy", {"cuStreamQuery", "by cuCtxDestroy"}})
        .runs_with_twin([create = creator.second](bool mistaken) {
          CUcontext context = nullptr;
          CHECK(create(&context));
          CUstream origin = begin_capture(CU_STREAM_CAPTURE_MODE_RELAXED);
          other_library_releases();
          CHECK(cuGraphDestroy(end_capture(origin)));
          CHECK(cuCtxDestroy(context));
          if (mistaken) EXPECT(cuStreamQuery(origin), CUDA_ERROR_INVALID_HANDLE);
        });
  }

  Scenario("dead/context/egl-event-after-a-reset").needs(fake_driver).runs([] {
    make_event();
    other_library_resets();
    use_device();
    CUevent event = nullptr;
    CHECK(EXPORTED(cuEventCreateFromEGLSync)(&event, nullptr, 0));
    CHECK(cuEventSynchronize(event));
    CHECK(cuEventDestroy(event));
  });

  for (const bool restores : {false, true}) {
    Scenario(std::string("dead/context/stream-lent-by-") + (restores ? "restore" : "checkpoint"))
        .needs(fake_driver)
        .set("FAKE_CUDA_VERSION", "13040")
        .runs([restores] {
          CUcontext context = create_context();
          for (int round = 0; round < 100; ++round) make_stream();
          CHECK(cuCtxDestroy(context));
          CustomStorage* storage = nullptr;
          const auto with_storage = [out = &storage](auto arguments, std::size_t offset) {
            std::memcpy(reinterpret_cast<char*>(&arguments) + offset,
                        static_cast<const void*>(&out), sizeof(void*));
            return arguments;
          };
          auto checkpoint =
              with_storage(CUcheckpointCheckpointArgs{}, CustomStorage::offset_in_checkpoint);
          auto restore = with_storage(CUcheckpointRestoreArgs{}, CustomStorage::offset_in_restore);
          for (int round = 0; round < 100; ++round) {
            CHECK(restores ? EXPORTED(cuCheckpointProcessRestore)(1, &restore)
                           : EXPORTED(cuCheckpointProcessCheckpoint)(1, &checkpoint));
            CHECK(cuStreamQuery(storage->devices[0].stream));
          }
        });
  }

  Scenario("dead/context/survives-a-detach")
      .needs(cuda_13)
      .bare(Ending::crashes)
      .reports({"use-after-destroy", {"cuStreamQuery", "by cuCtxDetach"}})
      .runs_with_twin([](bool mistaken) {
        CUcontext context = create_context();
        CHECK(cuCtxAttach(&context, 0));
        CUstream origin = begin_capture(CU_STREAM_CAPTURE_MODE_RELAXED);
        CHECK(cuCtxDetach(context));
        CHECK(cuGraphDestroy(end_capture(origin)));
        CHECK(cuCtxDetach(context));
        if (mistaken) EXPECT(cuStreamQuery(origin), CUDA_ERROR_INVALID_HANDLE);
      });
}

void declare_executables() {
  Scenario("dead/context/executable-of-empty-nodes-outlives-a-reset").runs([] {
    CUgraph graph = make_graph();
    add_empty_node(graph);
    CUgraphExec executable = instantiate(graph);
    CHECK(cuCtxSetCurrent(nullptr));
    other_library_resets();
    CHECK(cuGraphExecDestroy(executable));
  });

  Scenario("dead/context/executable-goes-with-its-childs-kernel")
      .needs(cuda_13)
      .bare(Ending::crashes)
      .reports(destroyed_by("other_library_resets", "cuGraphExecDestroy"))
      .runs_with_twin([](bool mistaken) {
        CUgraph graph = make_graph();
        add_child(graph, graph_of_a_kernel());
        create_context();
        CUgraphExec executable = instantiate(graph);
        if (mistaken) other_library_resets();
        EXPECT(cuGraphExecDestroy(executable), mistaken ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS);
      });

  Scenario("dead/context/executable-outlives-the-context-that-was-current").needs(cuda_13).runs([] {
    volatile int* value = pinned_int();
    CUstream origin = begin_capture();
    CHECK(add_one(origin, value));
    CUgraph graph = end_capture(origin);
    CUcontext other = create_context();
    CUgraphExec executable = instantiate(graph);
    CHECK(cuCtxDestroy(other));
    CHECK(cuGraphLaunch(executable, origin));
    CHECK(cuStreamSynchronize(origin));
    REQUIRE(*value == 1);
    CHECK(cuGraphExecDestroy(executable));
  });
}

}  // namespace

SCENARIOS {
  declare_green();
  declare_other_creators();
  declare_executables();
  declare_reset<CUstream>(
      "stream", [] { return make_stream(); }, cuStreamDestroy, "cuStreamDestroy",
      CUDA_ERROR_INVALID_HANDLE);
  declare_reset<CUevent>("event", make_event, cuEventDestroy, "cuEventDestroy",
                         CUDA_ERROR_INVALID_HANDLE);
  declare_reset<CUgraphExec>(
      "executable", [] { return instantiate(graph_of_a_kernel()); }, cuGraphExecDestroy,
      "cuGraphExecDestroy", CUDA_ERROR_INVALID_VALUE);

  declare_reset<CUgraphExec>(
      "executable-without-kernels",
      [] {
        CUstream origin = begin_capture();
        CHECK(cuLaunchHostFunc(origin, [](void*) {}, nullptr));
        return instantiate(end_capture(origin));
      },
      cuGraphExecDestroy, "cuGraphExecDestroy", CUDA_ERROR_INVALID_VALUE);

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
        CUgraphExec executable = instantiate(graph_of_a_kernel());
        CUcontext first = current_context();
        use_device(1);
        CHECK(cuDevicePrimaryCtxReset(1));
        CHECK(cuCtxSetCurrent(first));
        CHECK(cuGraphLaunch(executable, stream));
        CHECK(cuStreamSynchronize(stream));
        CHECK(cuStreamDestroy(stream));
      });

  // The driver copes with these itself, and its answer must stand.
  Scenario("dead/context/green")
      .needs(cuda_13_0)
      .reports({"use-after-destroy", {"cuStreamQuery", "with its green context"}})
      .runs([] {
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
