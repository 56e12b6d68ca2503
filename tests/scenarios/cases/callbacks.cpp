// Functions that the driver calls back: after their library has gone, into the driver, or stuck.
#include <atomic>
#include <filesystem>
#include <thread>

#include "policy/utf8_path.hpp"
#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/os/os.hpp"
#include "tests/support/log.hpp"

using namespace scenarios;

namespace {

std::string plugin_path() {
  return cuguard::utf8_path(os::executable_path()).replace_filename(PLUGIN_FILE_NAME).string();
}

constexpr Need plugin{"the library " PLUGIN_FILE_NAME " beside this program", [](const Machine&) {
                        return std::filesystem::exists(cuguard::utf8_path(plugin_path()));
                      }};

void close_plugin(void* library) { os::close_library(library); }

CUgraphNode add_host_node(CUgraph graph, CUhostFn function, void* data) {
  const CUDA_HOST_NODE_PARAMS parameters{function, data};
  CUgraphNode node = nullptr;
  CHECK(cuGraphAddHostNode(&node, graph, nullptr, 0, &parameters));
  return node;
}

// Hands the plugin's function to the driver, and returns what makes the driver call it.
using Trigger = std::function<void()>;
using Arm = Trigger (*)(void* library, int* counter);

CUhostFn counting_function(void* library) {
  return reinterpret_cast<CUhostFn>(os::find_symbol(library, "plugin_count"));
}

Trigger behind_held_work(const std::function<CUresult(CUstream)>& enqueue) {
  CUstream stream = make_stream();
  const HeldWork work(stream);
  CHECK(enqueue(stream));
  return [=] {
    work.release();
    CHECK(cuStreamSynchronize(stream));
  };
}

const std::pair<const char*, Arm> carriers[] = {
    {"destructor",
     [](void* library, int* counter) -> Trigger {
       CUgraph graph = make_graph();
       CUuserObject object = nullptr;
       CHECK(cuUserObjectCreate(&object, counter, counting_function(library), 1,
                                CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
       CHECK(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
       return [=] { CHECK(cuGraphDestroy(graph)); };
     }},
    {"host-function",
     [](void* library, int* counter) {
       return behind_held_work(
           [=](CUstream s) { return cuLaunchHostFunc(s, counting_function(library), counter); });
     }},
    {"stream-callback",
     [](void* library, int* counter) {
       const auto callback = reinterpret_cast<CUstreamCallback>(
           os::find_symbol(library, "plugin_count_stream_callback"));
       return behind_held_work(
           [=](CUstream s) { return cuStreamAddCallback(s, callback, counter, 0); });
     }},
    {"host-node",
     [](void* library, int* counter) -> Trigger {
       CUgraph graph = make_graph();
       add_host_node(graph, counting_function(library), counter);
       return [=] { run_graph(graph); };
     }},
    {"captured-host-function",
     [](void* library, int* counter) -> Trigger {
       CUstream origin = begin_capture();
       CHECK(cuLaunchHostFunc(origin, counting_function(library), counter));
       return [graph = end_capture(origin)] { run_graph(graph); };
     }},
};

void declare_unloading() {
  for (const auto& carrier : carriers) {
    Scenario(std::string("callback/after-unload/") + carrier.first)
        .needs(plugin)
        .bare(Ending::crashes)
        .reports(
            {"callback-after-unload", {PLUGIN_FILE_NAME}, {{"closed", "close_plugin"}}, "error"})
        .runs_with_twin([carrier](bool mistaken) {
          // The twin's close is not the last.
          void* library = os::open_library(plugin_path());
          REQUIRE(library != nullptr && (mistaken || os::open_library(plugin_path()) == library));
          int calls = 0;
          const Trigger trigger = carrier.second(library, &calls);
          close_plugin(library);
          trigger();
          REQUIRE(mistaken || calls == 1);
        });
  }

  Scenario("callback/library-reopened-after-its-work").needs(plugin).runs([] {
    int calls = 0;
    for (const auto& carrier : carriers) {
      void* library = os::open_library(plugin_path());
      carrier.second(library, &calls)();
      close_plugin(library);
    }
    REQUIRE(calls == std::ssize(carriers));
  });
}

std::atomic<CUresult> result_in_callback{CUDA_ERROR_NOT_READY};

void CUDA_CB free_in_destructor(void* memory) {
  result_in_callback = cuMemFree(device_address(memory));
}

void CUDA_CB synchronize_own_stream(void* stream) {
  result_in_callback = cuStreamSynchronize(static_cast<CUstream>(stream));
}

void CUDA_CB wait_for_host(void* go_on) { static_cast<std::atomic<bool>*>(go_on)->wait(false); }

void wait_in_driver(CUstream stream) { CHECK(cuStreamSynchronize(stream)); }

// Releasing the callback only after the wait is a deadlock, which a report of it ends.
void synchronize_with_waiting_callback(bool release_first) {
  static std::atomic<bool> go_on{false};
  const auto release = [] {
    go_on = true;
    go_on.notify_all();
  };
  CUstream stream = make_stream();
  CHECK(cuLaunchHostFunc(stream, wait_for_host, &go_on));
  if (release_first) release();
  const std::jthread rescuer([&] {
    if (eventually([] { return go_on || has_reported("callback-stalled"); })) release();
  });
  if (!release_first) hangs_here_if_bare();
  wait_in_driver(stream);
  release();
}

void declare_misbehaviour() {
  // NVIDIA/cuda-python 2371
  Scenario("callback/destructor-calls-the-driver")
      .reports(
          {"callback-calls-cuda", {"cuMemFree"}, {{"called", "free_in_destructor"}}, "warning"})
      .runs_with_twin([](bool mistaken) {
        CUdeviceptr memory = 0;
        CHECK(cuMemAlloc(&memory, 64));
        CUstream origin = begin_capture();
        const HeldWork work(origin);
        CUgraph graph = end_capture(origin);
        const CUhostFn tell_owner = [](void*) { result_in_callback = CUDA_SUCCESS; };
        CUuserObject object = nullptr;
        CHECK(cuUserObjectCreate(&object, reinterpret_cast<void*>(memory),
                                 mistaken ? free_in_destructor : tell_owner, 1,
                                 CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
        CHECK(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
        CUgraphExec executable = instantiate(graph);
        CHECK(cuGraphDestroy(graph));
        CHECK(cuGraphLaunch(executable, origin));
        CHECK(cuGraphExecDestroy(executable));
        work.release();
        CHECK(cuStreamSynchronize(origin));
        REQUIRE(eventually([] { return result_in_callback != CUDA_ERROR_NOT_READY; }));
        EXPECT(result_in_callback.load(), mistaken ? CUDA_ERROR_NOT_PERMITTED : CUDA_SUCCESS);
        CHECK(cuMemFree(memory));
      });

  Scenario("callback/synchronizes-its-own-stream")
      .in_self_test()
      .bare(Ending::hangs)
      .reports({"callback-calls-cuda", {"cuStreamSynchronize"}})
      .runs([] {
        CUstream stream = make_stream();
        CHECK(cuLaunchHostFunc(stream, synchronize_own_stream, stream));
        hangs_here_if_bare();
        REQUIRE(eventually([] { return result_in_callback != CUDA_ERROR_NOT_READY; }));
        REQUIRE(result_in_callback != CUDA_SUCCESS);
        CHECK(cuStreamSynchronize(stream));
      });

  Scenario("callback/destroys-another-stream").reports({"callback-calls-cuda"}).runs([] {
    const CUhostFn destroy = [](void* other) {
      CHECK(cuStreamDestroy(static_cast<CUstream>(other)));
    };
    CHECK(cuLaunchHostFunc(nullptr, destroy, make_stream()));
    CHECK(cuCtxSynchronize());
  });

  // The native form of NVIDIA/numba-cuda 317.
  Scenario("callback/stalled")
      .set("CUGUARD_PRINT_LEVEL", "note")
      .set("CUGUARD_SYNC_TIMEOUT", "0.5")
      .bare(Ending::hangs)
      .reports({"callback-stalled",
                {"cuStreamSynchronize"},
                {{"callback", "wait_for_host"}, {"waiting", "wait_in_driver"}},
                "note"})
      .runs([] { synchronize_with_waiting_callback(false); });

  Scenario("callback/stalled/twin")
      .set("CUGUARD_SYNC_TIMEOUT", "0.5")
      .counts("cuLaunchHostFunc", 1)  // which also has notes printed
      .runs([] { synchronize_with_waiting_callback(true); });
}

void CUDA_CB add_hundred(void* sum) { *static_cast<int*>(sum) += 100; }

}  // namespace

SCENARIOS {
  declare_unloading();
  declare_misbehaviour();

  Scenario("callback/host-nodes-read-back-as-given").runs([] {
    int sum = 0;
    CUgraph graph = make_graph();
    CUgraphNode node = add_host_node(graph, add_ten, &sum);
    CUDA_HOST_NODE_PARAMS parameters{};
    CHECK(cuGraphHostNodeGetParams(node, &parameters));
    REQUIRE(parameters.fn == add_ten && parameters.userData == &sum);
    run_graph(graph);

    parameters.fn = add_hundred;
    CHECK(cuGraphHostNodeSetParams(node, &parameters));
    REQUIRE(parameters.fn == add_hundred);
    CUgraph clone = nullptr;
    CHECK(cuGraphClone(&clone, graph));
    CHECK(cuGraphNodeFindInClone(&node, node, clone));
    CHECK(cuGraphDestroy(graph));
    CHECK(cuGraphHostNodeGetParams(node, &parameters));
    REQUIRE(parameters.fn == add_hundred && parameters.userData == &sum);
    run_graph(clone);
    run_graph(clone);
    REQUIRE(sum == 210);
  });

  Scenario("callback/stream-callback-gets-its-arguments").runs([] {
    CUstream stream = make_stream();
    CUstream seen = nullptr;
    const CUstreamCallback note = [](CUstream own, CUresult status, void* out) {
      CHECK(status);
      *static_cast<CUstream*>(out) = own;
    };
    CHECK(cuStreamAddCallback(stream, note, static_cast<void*>(&seen), 0));
    CHECK(cuStreamSynchronize(stream));
    REQUIRE(seen == stream);
  });
}
