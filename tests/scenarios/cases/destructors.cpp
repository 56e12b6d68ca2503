// In a correct program each destructor runs once, when and where the driver alone would run it.
#include <cstdio>
#include <cstdlib>

#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/os/os.hpp"

using namespace scenarios;

namespace {

// The token of a graph with one node, which `pass_on` must keep alive beyond that graph.
Token& outlive_source(const std::function<void(CUgraph source)>& pass_on) {
  CUgraph source = make_graph();
  add_empty_node(source);
  Token& token = give_token(source);
  pass_on(source);
  CHECK(cuGraphDestroy(source));
  REQUIRE(token.is_alive());
  return token;
}

void declare_timing() {
  Scenario("destructor/inline-in-graph-destroy").in_self_test().runs([] {
    for (int round = 0; round < 300; ++round) {
      CUgraph graph = make_graph();
      const Token& token = give_token(graph);
      CHECK(cuGraphDestroy(graph));
      REQUIRE(token.runs == 1 && token.thread == os::thread_id());
    }
  });

  Scenario("destructor/on-the-drivers-thread-after-a-launch").runs([] {
    CUstream origin = begin_capture();
    const HeldWork work(origin);
    CUgraph graph = end_capture(origin);
    const Token& token = give_token(graph);
    CUgraphExec executable = instantiate(graph);
    CHECK(cuGraphDestroy(graph));
    CHECK(cuGraphLaunch(executable, origin));
    CHECK(cuGraphExecDestroy(executable));
    REQUIRE(token.is_alive());
    work.release();
    CHECK(cuStreamSynchronize(origin));
    REQUIRE(token.ended_once() && token.thread != os::thread_id());
  });

  // As in vllm-project/vllm 39846, where a library's teardown waits for its user object.
  Scenario("destructor/awaited-by-an-exit-handler").prints("released\n").runs([] {
    static CUgraph graph = make_graph();
    static const Token& token = give_token(graph);
    std::atexit([] {
      CHECK(cuGraphDestroy(graph));
      REQUIRE(token.ended_once());
      std::puts("released");
    });
  });

  Scenario("destructor/survives-a-context-reset").runs([] {
    CUgraph graph = make_graph();
    const Token& token = give_token(graph);
    CHECK(cuDevicePrimaryCtxReset(0));
    use_device();
    REQUIRE(token.is_alive());
    add_empty_node(graph);
    CHECK(cuGraphDestroy(graph));
    REQUIRE(token.ended_once());
  });

  Scenario("destructor/bad-arguments-get-the-drivers-answer").runs([] {
    const CUhostFn never = [](void*) { REQUIRE(false); };
    const unsigned flags = CU_USER_OBJECT_NO_DESTRUCTOR_SYNC;
    CUuserObject object = nullptr;
    EXPECT(cuUserObjectCreate(&object, &object, never, 1, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT(cuUserObjectCreate(&object, &object, nullptr, 1, flags), CUDA_ERROR_INVALID_VALUE);
    EXPECT(cuUserObjectCreate(&object, &object, never, 0, flags), CUDA_ERROR_INVALID_VALUE);
  });
}

void declare_copies() {
  Scenario("destructor/through-clone").runs([] {
    CUgraph clone = nullptr;
    const Token& token =
        outlive_source([&](CUgraph source) { CHECK(cuGraphClone(&clone, source)); });
    CHECK(cuGraphDestroy(clone));
    REQUIRE(token.ended_once());
  });

  Scenario("destructor/through-instantiate").runs([] {
    CUgraphExec executable = nullptr;
    const Token& token = outlive_source([&](CUgraph source) { executable = instantiate(source); });
    CHECK(cuGraphExecDestroy(executable));
    REQUIRE(token.ended_once());
  });

  Scenario("destructor/through-update").runs([] {
    CUgraphExec executable = nullptr;
    const Token& first = outlive_source([&](CUgraph source) { executable = instantiate(source); });
    const Token& second = outlive_source([&](CUgraph source) {
      CUgraphExecUpdateResultInfo info{};
      CHECK(cuGraphExecUpdate(executable, source, &info));
    });
    CHECK(cuGraphExecDestroy(executable));
    REQUIRE(first.ended_once() && second.ended_once());
  });

  Scenario("destructor/through-a-child-and-its-clone").runs([] {
    CUgraph parent = make_graph();
    const Token& token = outlive_source([&](CUgraph source) { add_child(parent, source); });
    CUgraph clone = nullptr;
    CHECK(cuGraphClone(&clone, parent));
    CHECK(cuGraphDestroy(parent));
    REQUIRE(token.is_alive());
    CHECK(cuGraphDestroy(clone));
    REQUIRE(token.ended_once());
  });
}

void declare_children() {
  Scenario("destructor/child-node-destroyed").runs([] {
    Nested child{};
    const Token& token =
        outlive_source([&](CUgraph source) { child = add_child(make_graph(), source); });
    CHECK(cuGraphDestroyNode(child.node));
    REQUIRE(token.ended_once());
  });

  Scenario("destructor/child-parameters-replaced").runs([] {
    CUgraph parent = make_graph();
    Nested child{};
    const Token& first = outlive_source([&](CUgraph source) { child = add_child(parent, source); });
    const Token& second = outlive_source([&](CUgraph source) {
      CUgraphNodeParams parameters = child_parameters(source, CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE);
      CHECK(cuGraphNodeSetParams(child.node, &parameters));
    });
    REQUIRE(first.ended_once());
    CHECK(cuGraphDestroy(parent));
    REQUIRE(second.ended_once());
  });

  Scenario("destructor/moved-child").needs(cuda_13).runs([] {
    CUgraph parent = make_graph();
    CUgraph child = make_graph();
    const Token& token = give_token(child);
    add_child(parent, child, CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE);
    EXPECT(cuGraphDestroy(child), CUDA_ERROR_INVALID_VALUE);
    REQUIRE(token.is_alive());
    CHECK(cuGraphDestroy(parent));
    REQUIRE(token.ended_once());
  });

  Scenario("destructor/conditional-body").runs([] {
    CUgraph parent = make_graph();
    CUgraph body = add_conditional(parent).graph;
    const Token& token = give_token(body);
    EXPECT(cuGraphDestroy(body), CUDA_ERROR_INVALID_VALUE);
    REQUIRE(token.is_alive());
    CHECK(cuGraphDestroy(parent));
    REQUIRE(token.ended_once());
  });
}

}  // namespace

SCENARIOS {
  declare_timing();
  declare_copies();
  declare_children();
}
