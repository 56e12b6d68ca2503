// What is left at exit.
#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

Report leak(const char* creator, const std::vector<std::string>& words = {}) {
  return {"leak", words, {{"created", creator}}, "warning"};
}

}  // namespace

SCENARIOS {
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
