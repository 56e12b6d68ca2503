// Who holds a user object, what is left at exit, and what CUGUARD_ON_FINDING does about a mistake.
#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

const Report over_release{"user-object-over-release", {}, {"released", "created"}, "error"};

void declare_releases() {
  Scenario("reference/more-than-held")
      .bare(Ending::fails)
      .reports(over_release)
      .runs_with_twin([](bool mistaken) {
        const Token& token = make_token(2);
        CHECK(cuUserObjectRetain(token.object, 1));
        if (mistaken) EXPECT(cuUserObjectRelease(token.object, 4), CUDA_ERROR_INVALID_VALUE);
        CHECK(cuUserObjectRelease(token.object, 2));
        REQUIRE(token.is_alive());
        CHECK(cuUserObjectRelease(token.object, 1));
        REQUIRE(token.ended_once());
      });

  Scenario("reference/moved-into-a-graph")
      .in_self_test()
      .bare(Ending::fails)
      .reports(over_release)
      .runs_with_twin([](bool mistaken) {
        CUgraph graph = make_graph();
        const Token& token = make_token();
        const unsigned flags = mistaken ? CU_GRAPH_USER_OBJECT_MOVE : 0;
        CHECK(cuGraphRetainUserObject(graph, token.object, 1, flags));
        EXPECT(cuUserObjectRelease(token.object, 1),
               mistaken ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS);
        REQUIRE(token.is_alive());
        CHECK(cuGraphDestroy(graph));
        REQUIRE(token.ended_once());
      });

  Scenario("reference/released-from-the-wrong-graph")
      .bare(Ending::unspecified)
      .reports(over_release)
      .runs_with_twin([](bool mistaken) {
        CUgraph holder = make_graph();
        const Token& token = give_token(holder);
        if (mistaken) {
          EXPECT(cuGraphReleaseUserObject(make_graph(), token.object, 1), CUDA_ERROR_INVALID_VALUE);
        }
        REQUIRE(token.is_alive());
        CHECK(cuGraphReleaseUserObject(holder, token.object, 1));
        REQUIRE(token.ended_once());
        CHECK(cuGraphDestroy(holder));
        REQUIRE(token.ended_once());
      });

  Scenario("reference/released-from-a-clone-and-a-child").runs([] {
    CUgraph original = make_graph();
    const Token& token = give_token(original);
    CUgraph clone = nullptr;
    CHECK(cuGraphClone(&clone, original));
    CUgraph child = add_child(make_graph(), original).graph;
    for (CUgraph holder : {original, clone, child}) {
      REQUIRE(token.is_alive());
      CHECK(cuGraphReleaseUserObject(holder, token.object, 1));
    }
    REQUIRE(token.ended_once());
  });

  Scenario("reference/dead-object")
      .bare(Ending::unspecified)
      .reports({over_release.check, {"cuUserObjectRelease"}})
      .reports({"use-after-destroy", {"cuUserObjectRetain"}, {"used", "created"}})
      .reports({"use-after-destroy", {"cuGraphRetainUserObject"}})
      .runs([] {
        const Token& token = make_token();
        CHECK(cuUserObjectRelease(token.object, 1));
        REQUIRE(token.ended_once());
        EXPECT(cuUserObjectRelease(token.object, 1), CUDA_ERROR_INVALID_VALUE);
        EXPECT(cuUserObjectRetain(token.object, 1), CUDA_ERROR_INVALID_VALUE);
        EXPECT(cuGraphRetainUserObject(make_graph(), token.object, 1, 0), CUDA_ERROR_INVALID_VALUE);
        REQUIRE(token.ended_once());
      });
}

Report leak(const char* creator, const std::vector<std::string>& words = {}) {
  return {"leak", words, {{"created", creator}}, "warning"};
}

void declare_leaks() {
  Scenario("leak/each-kind")
      .set("CUGUARD_LEAK_CHECK", "1")
      .reports(leak("make_stream", {"stream"}))
      .reports(leak("make_event", {"event"}))
      .reports(leak("instantiate", {"graph"}))
      .runs_with_twin([](bool mistaken) {
        CUstream stream = make_stream();
        CUevent event = make_event();
        CUgraph graph = make_graph();
        add_empty_node(add_conditional(graph).graph);
        CUgraphExec executable = instantiate(graph);
        CHECK(cuGraphDestroy(graph));
        if (mistaken) return;
        CHECK(cuStreamDestroy(stream));
        CHECK(cuEventDestroy(event));
        CHECK(cuGraphExecDestroy(executable));
      });

  // vllm-project/vllm 39846
  Scenario("leak/names-the-graph-that-holds-an-object")
      .set("CUGUARD_LEAK_CHECK", "1")
      .reports(leak("make_token", {"user object", "graph #"}))
      .reports(leak("make_graph"))
      .runs_with_twin([](bool mistaken) {
        CUgraph forgotten = make_graph();
        give_token(forgotten);
        if (!mistaken) CHECK(cuGraphDestroy(forgotten));
      });

  Scenario("leak/what-a-reset-took-is-not-one").set("CUGUARD_LEAK_CHECK", "1").runs([] {
    make_stream();
    make_event();
    CHECK(cuDevicePrimaryCtxReset(0));
  });
}

void destroy_stream_twice() {
  CUstream stream = make_stream();
  CHECK(cuStreamDestroy(stream));
  EXPECT(cuStreamDestroy(stream), CUDA_ERROR_INVALID_HANDLE);
}

void collect_during_capture(CUresult expected) {
  CUgraphExec old = instantiate(make_graph());
  CUstream origin = begin_capture();
  REQUIRE((cuGraphExecDestroy(old) == CUDA_SUCCESS) == (expected == CUDA_SUCCESS));
  CUgraph graph = nullptr;
  EXPECT(cuStreamEndCapture(origin, &graph), expected);
}

void declare_on_finding() {
  const auto scenario = [](const std::string& mode, const std::string& name) {
    return Scenario("on-finding/" + mode + "/" + name).set("CUGUARD_ON_FINDING", mode);
  };
  const Report twice{"double-destroy"};

  scenario("protect", "refuses").bare(Ending::crashes).reports(twice).runs(destroy_stream_twice);
  scenario("abort", "ends-at-an-error")
      .bare(Ending::crashes)
      .guarded(Ending::aborts)
      .reports(twice)
      .runs(destroy_stream_twice);
  scenario("abort", "goes-on-after-a-warning")
      .bare(Ending::fails)
      .reports({"destroy-during-capture"})
      .runs([] { collect_during_capture(CUDA_SUCCESS); });

  scenario("report", "lets-the-driver-crash")
      .needs(fake_driver)
      .bare(Ending::crashes)
      .guarded(Ending::crashes)
      .reports(twice)
      .runs(destroy_stream_twice);
  scenario("report", "lets-a-release-through").reports(over_release).runs([] {
    const Token& token = give_token(make_graph());
    CHECK(cuUserObjectRelease(token.object, 1));
    REQUIRE(token.ended_once());
  });
  scenario("report", "mends-no-capture")
      .reports({.check = "destroy-during-capture|capture-invalidated",
                .words = {"cuGraphExecDestroy"},
                .or_more = true})
      .runs([] { collect_during_capture(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED); });
}

}  // namespace

SCENARIOS {
  declare_releases();
  declare_leaks();
  declare_on_finding();

  Scenario("on-finding/protects-with-no-history")
      .set("CUGUARD_NUM_CALLERS", "0")
      .bare(Ending::crashes)
      .reports({"double-destroy"})
      .runs(destroy_stream_twice);
}
