// Functions that came after CUDA 13.0, taken from the resolver as the CUDA runtime takes them.
#include "tests/fake_driver/newer_cuda.hpp"

#include "tests/scenarios/harness/scenario.hpp"

#define SINCE(version, name, suffix) \
  at_version<decltype(&name##suffix)>(#name, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM)

using namespace scenarios;

namespace {

constexpr Need cuda_13_4{"a CUDA 13.4 driver", [](const Machine& machine) {
                           return machine.fake || machine.driver_version >= 13040;
                         }};

Scenario newer(const std::string& name) {
  return Scenario("newer/" + name).needs(cuda_13_4).set("FAKE_CUDA_VERSION", "13040");
}

CUgraphNodeParams parameters_of(CUgraphNode node) {
  CUgraphNodeParams parameters{};
  CHECK(SINCE(13020, cuGraphNodeGetParams, )(node, &parameters));
  return parameters;
}

// Whatever node the driver makes next is likely to get this one's address.
void leave_dead_node() { CHECK(cuGraphDestroyNode(add_empty_node(make_graph()))); }

void declare_nodes() {
  // Each gives a graph inside the parent, through newer calls alone.
  const std::pair<const char*, CUgraph (*)(CUgraph*)> ways[] = {
      {"added",
       [](CUgraph* parent) {
         auto parameters = child_parameters(make_graph(), CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE);
         CUgraphNode node = nullptr;
         CHECK(SINCE(13040, cuGraphAddNode, _v3)(&node, *parent, nullptr, nullptr, 0, &parameters));
         return parameters.graph.graph;
       }},
      {"replaced",
       [](CUgraph* parent) {
         CUgraphNode node = add_child(*parent, make_graph()).node;
         auto parameters = child_parameters(make_graph(), CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE);
         CHECK(SINCE(13040, cuGraphNodeSetParams, _v2)(node, &parameters));
         return parameters_of(node).graph.graph;
       }},
      {"of-a-clone",
       [](CUgraph* parent) {
         CUgraphNode node = add_child(*parent, make_graph()).node;
         CHECK(cuGraphClone(parent, *parent));
         CHECK(cuGraphNodeFindInClone(&node, node, *parent));
         return parameters_of(node).graph.graph;
       }},
      {"conditional-body",
       [](CUgraph* parent) {
         return parameters_of(add_conditional(*parent).node).conditional.phGraph_out[0];
       }},
  };
  for (const auto& way : ways) {
    newer(std::string("dead-child/") + way.first)
        .bare(Ending::crashes)
        .reports({"use-after-destroy", {"cuGraphNodeGetContainingGraph"}, {"used", "destroyed"}})
        .runs_with_twin([way](bool mistaken) {
          CUgraph parent = make_graph();
          CUgraph child = way.second(&parent);
          CUgraphNode node = add_empty_node(child);
          if (mistaken) CHECK(cuGraphDestroy(parent));
          CUgraph found = nullptr;
          EXPECT(SINCE(13010, cuGraphNodeGetContainingGraph, )(node, &found),
                 mistaken ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS);
          REQUIRE(mistaken || found == child);
        });
  }

  newer("host-nodes-read-back-as-given").runs([] {
    int sum = 0;
    CUgraph graph = make_graph();
    CUgraphNode node = nullptr;
    CUgraphNodeParams parameters{.type = CU_GRAPH_NODE_TYPE_HOST};
    parameters.host.fn = [](void*) {};
    CHECK(SINCE(13040, cuGraphAddNode, _v3)(&node, graph, nullptr, nullptr, 0, &parameters));
    REQUIRE(parameters_of(node).host.fn == parameters.host.fn);
    parameters.host.fn = add_ten;
    parameters.host.userData = &sum;
    CHECK(SINCE(13040, cuGraphNodeSetParams, _v2)(node, &parameters));
    REQUIRE(parameters_of(node).host.fn == add_ten && parameters_of(node).host.userData == &sum);
    run_graph(graph);
    REQUIRE(sum == 10);
  });
}

// Captures a set of `word`, into `graph` again if there is one. `changed` receives the node.
CUgraph capture_set(volatile int* word, int value, CUgraph graph = nullptr,
                    CUgraphNode* changed = nullptr) {
  const CUgraphRecaptureCallback note = [](void* out, CUgraphNode node, auto, auto, auto) {
    if (out != nullptr) *static_cast<CUgraphNode*>(out) = node;
    return CUDA_SUCCESS;
  };
  CUstream origin = graph == nullptr ? begin_capture() : make_stream();
  if (graph != nullptr) {
    CHECK(SINCE(13030, cuStreamBeginRecaptureToGraph, )(origin, CU_STREAM_CAPTURE_MODE_GLOBAL,
                                                        graph, note, static_cast<void*>(changed)));
  }
  CHECK(cuMemsetD32Async(device_address(word), value, 1, origin));
  return end_capture(origin);
}

void declare_recapture() {
  newer("recapture/releases-only-the-graphs-references").runs([] {
    volatile int* word = pinned_int();
    CUgraph graph = capture_set(word, 1);
    const Token& moved = give_token(graph);
    const Token& shared = make_token();
    CHECK(cuGraphRetainUserObject(graph, shared.object, 1, 0));
    REQUIRE(capture_set(word, 2, graph) == graph);
    REQUIRE(moved.ended_once() && shared.is_alive());
    CHECK(cuUserObjectRelease(shared.object, 1));
    REQUIRE(shared.ended_once());
    const Token& later = give_token(graph);
    run_graph(graph);
    REQUIRE(*word == 2);
    CHECK(cuGraphDestroy(graph));
    REQUIRE(later.ended_once());
  });

  newer("recapture/callbacks-node-is-alive").runs([] {
    volatile int* word = pinned_int();
    leave_dead_node();
    CUgraph graph = capture_set(word, 1), found = nullptr;
    CUgraphNode changed = nullptr;
    capture_set(word, 2, graph, &changed);
    CHECK(SINCE(13010, cuGraphNodeGetContainingGraph, )(changed, &found));
    REQUIRE(found == graph && parameters_of(changed).memset.value == 2);
  });

  newer("recapture/handles-with-shells-are-still-refused")
      .bare(Ending::crashes)
      .reports({"use-after-destroy", {"cuEventRecord"}})
      .runs_with_twin([](bool mistaken) {
        volatile int* word = pinned_int();
        capture_set(word, 2, capture_set(word, 1));
        CUevent event = make_event();
        if (mistaken) CHECK(cuEventDestroy(event));
        EXPECT(cuEventRecord(event, nullptr), mistaken ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS);
      });

  newer("recapture/callback-sees-the-hosts-own-functions").runs([] {
    const CUgraphRecaptureCallback count = [](void* seen, auto, auto* old, auto* fresh, auto) {
      *static_cast<bool*>(seen) = old->host.fn == add_ten && fresh->host.fn == add_ten;
      return CUDA_SUCCESS;
    };
    int sums[2]{};
    bool seen = false;
    CUstream origin = begin_capture();
    CHECK(cuLaunchHostFunc(origin, add_ten, &sums[0]));
    CUgraph graph = end_capture(origin);
    CHECK(SINCE(13030, cuStreamBeginRecaptureToGraph, )(origin, CU_STREAM_CAPTURE_MODE_GLOBAL,
                                                        graph, count, &seen));
    CHECK(cuLaunchHostFunc(origin, add_ten, &sums[1]));
    REQUIRE(end_capture(origin) == graph && seen);
  });

  newer("recapture/one-that-is-refused-weakens-no-check")
      .bare(Ending::crashes)
      .reports({"use-after-destroy", {"cuGraphNodeGetType"}})
      .runs_with_twin([](bool mistaken) {
        REQUIRE(SINCE(13030, cuStreamBeginRecaptureToGraph, )(
                    CU_STREAM_LEGACY, CU_STREAM_CAPTURE_MODE_GLOBAL, make_graph(), nullptr,
                    nullptr) != CUDA_SUCCESS);
        CUgraph graph = make_graph();
        CUgraphNode node = add_empty_node(graph);
        if (mistaken) CHECK(cuGraphDestroy(graph));
        CUgraphNodeType type{};
        EXPECT(cuGraphNodeGetType(node, &type), mistaken ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS);
      });

  newer("recapture/failure-at-the-end-closes-the-capture").needs(fake_driver).runs([] {
    CUgraph graph = capture_set(pinned_int(), 1);
    CUstream origin = make_stream();
    CHECK(SINCE(13030, cuStreamBeginRecaptureToGraph, )(origin, CU_STREAM_CAPTURE_MODE_GLOBAL,
                                                        graph, nullptr, nullptr));
    EXPECT(end_failed_capture(origin), CUDA_ERROR_GRAPH_RECAPTURE_FAILURE);
    CHECK(cuGraphDestroy(graph));
    CHECK(cuStreamDestroy(origin));
  });

  // cuda.h: the graph of a failed recapture is the caller's to destroy.
  newer("recapture/failure-names-its-cause")
      .needs(fake_driver)  // which call fails, and how, is not documented
      .reports({"capture-invalidated", {"cuLaunchKernel"}})
      .runs([] {
        CUgraph graph = capture_set(pinned_int(), 1);
        CUstream origin = make_stream();
        CHECK(SINCE(13030, cuStreamBeginRecaptureToGraph, )(origin, CU_STREAM_CAPTURE_MODE_GLOBAL,
                                                            graph, nullptr, nullptr));
        EXPECT(do_nothing(origin), CUDA_ERROR_GRAPH_RECAPTURE_FAILURE);
        end_failed_capture(origin);
        CHECK(cuGraphDestroy(graph));
      });
}

}  // namespace

SCENARIOS {
  declare_nodes();
  declare_recapture();

  newer("host-function-synchronizes-its-own-stream")
      .bare(Ending::hangs)
      .reports({"callback-calls-cuda", {"cuStreamSynchronize"}})
      .runs_with_twin([](bool mistaken) {
        const CUhostFn wait = [](void* own) {
          if (own == nullptr) return;
          EXPECT(cuStreamSynchronize(static_cast<CUstream>(own)), CUDA_ERROR_NOT_PERMITTED);
        };
        CUstream stream = make_stream();
        CHECK(SINCE(13010, cuLaunchHostFunc, _v2)(stream, wait, mistaken ? stream : nullptr, 0));
        if (mistaken) hangs_here_if_bare();
        CHECK(cuStreamSynchronize(stream));
      });

  Scenario("newer/node-from-an-unknown-abi-is-alive")
      .needs(fake_driver)
      .set("FAKE_CUDA_VERSION", "99000")
      .runs([] {
        leave_dead_node();
        CUgraphNode node = nullptr;
        CHECK(SINCE(99000, cuGraphAddEmptyNode, _v99)(&node, make_graph(), nullptr, 0));
        CHECK(cuGraphDestroyNode(node));
      });
}
