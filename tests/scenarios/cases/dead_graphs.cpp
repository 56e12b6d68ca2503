// Graphs, nodes and executable graphs that the host, a parent or the driver has freed.
#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

CUresult answer_for(bool dead) { return dead ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS; }

Report use_after_destroy(const char* call, const char* destroyer = "") {
  return {"use-after-destroy", {call}, {"used", {"destroyed", destroyer}}};
}

CUresult ask_type(CUgraphNode node) {
  CUgraphNodeType type{};
  return cuGraphNodeGetType(node, &type);
}

CUresult count_nodes(CUgraph graph) {
  std::size_t count = 0;
  return cuGraphGetNodes(graph, nullptr, &count);
}

CUgraphNode first_node(CUgraph graph) {
  CUgraphNode node = nullptr;
  std::size_t count = 1;
  CHECK(cuGraphGetNodes(graph, &node, &count));
  return node;
}

CUgraph graph_with_a_node() {
  CUgraph graph = make_graph();
  add_empty_node(graph);
  return graph;
}

void destroy_owner(CUgraph graph) { CHECK(cuGraphDestroy(graph)); }

using NodeMaker = CUgraphNode (*)(CUgraph* owner);
const std::pair<const char*, NodeMaker> node_makers[] = {
    {"added", [](CUgraph* owner) { return add_empty_node(*owner = make_graph()); }},
    {"captured",
     [](CUgraph* owner) {
       CUstream origin = begin_capture();
       CHECK(do_nothing(origin));
       return first_node(*owner = end_capture(origin));
     }},
    {"cloned",
     [](CUgraph* owner) {
       CUgraph original = make_graph();
       CUgraphNode node = add_empty_node(original);
       CHECK(cuGraphClone(owner, original));
       CHECK(cuGraphNodeFindInClone(&node, node, *owner));
       return node;
     }},
    {"in-a-child",
     [](CUgraph* owner) {
       return first_node(add_child(*owner = make_graph(), graph_with_a_node()).graph);
     }},
    {"in-a-body",
     [](CUgraph* owner) { return add_empty_node(add_conditional(*owner = make_graph()).graph); }},
};

void declare_nodes() {
  for (const auto& maker : node_makers) {
    Scenario(std::string("dead/node/") + maker.first)
        .in_self_test(&maker == node_makers)
        .bare(Ending::crashes)
        .reports(use_after_destroy("cuGraphNodeGetType", "destroy_owner"))
        .runs_with_twin([maker](bool mistaken) {
          CUgraph owner = nullptr;
          CUgraphNode node = maker.second(&owner);
          if (mistaken) destroy_owner(owner);
          EXPECT(ask_type(node), answer_for(mistaken));
        });
  }

  Scenario("dead/node/destroyed-twice")
      .bare(Ending::unspecified)
      .reports({"double-destroy", {"cuGraphDestroyNode"}, {"destroyed again", "destroyed"}})
      .runs_with_twin([](bool mistaken) {
        CUgraphNode node = add_empty_node(make_graph());
        if (mistaken) CHECK(cuGraphDestroyNode(node));
        EXPECT(cuGraphDestroyNode(node), answer_for(mistaken));
      });

  Scenario("dead/node/among-dependencies")
      .bare(Ending::unspecified)
      .reports(use_after_destroy("cuGraphAddEmptyNode"))
      .runs_with_twin([](bool mistaken) {
        CUgraph graph = make_graph();
        const CUgraphNode before[] = {add_empty_node(graph), add_empty_node(graph)};
        if (mistaken) CHECK(cuGraphDestroyNode(before[1]));
        CUgraphNode node = nullptr;
        EXPECT(cuGraphAddEmptyNode(&node, graph, before, 2), answer_for(mistaken));
      });
}

void declare_children() {
  using Ender = void (*)(CUgraph parent, CUgraphNode node);
  const std::pair<const char*, Ender> enders[] = {
      {"parent-destroyed", [](CUgraph parent, CUgraphNode) { destroy_owner(parent); }},
      {"node-destroyed", [](CUgraph, CUgraphNode node) { CHECK(cuGraphDestroyNode(node)); }},
  };
  for (const auto& ender : enders) {
    Scenario(std::string("dead/child/") + ender.first)
        .reports(use_after_destroy("cuGraphGetNodes"))
        .runs_with_twin([ender](bool mistaken) {
          CUgraph parent = make_graph();
          CUgraph inner = make_graph();
          add_child(inner, graph_with_a_node());
          const Nested child = add_child(parent, inner);
          CUgraph grandchild = nullptr;
          CHECK(cuGraphChildGraphNodeGetGraph(first_node(child.graph), &grandchild));
          if (mistaken) ender.second(parent, child.node);
          EXPECT(count_nodes(grandchild), answer_for(mistaken));
        });
  }

  // The new child may or may not get the old one's address. Either way it is alive.
  Scenario("dead/child/replaced-one-is-alive").runs([] {
    const Nested child = add_child(make_graph(), graph_with_a_node());
    for (int round = 0; round < 20; ++round) {
      auto parameters = child_parameters(graph_with_a_node(), CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE);
      CHECK(cuGraphNodeSetParams(child.node, &parameters));
      CUgraph fresh = nullptr;
      CHECK(cuGraphChildGraphNodeGetGraph(child.node, &fresh));
      CHECK(ask_type(first_node(fresh)));
    }
  });

  // NVIDIA/cuda-python 3294: one thread's new child lands where another's has just been freed.
  Scenario("dead/child/addresses-pass-between-threads").in_self_test().runs([] {
    on_threads(4, [](int) {
      CUgraph source = graph_with_a_node();
      for (int round = 0; round < rounds(300); ++round) {
        CUgraph parent = make_graph();
        const Nested first = add_child(parent, source);
        CHECK(cuGraphDestroyNode(first.node));
        const Nested second = add_child(parent, source);
        const Nested third = add_child(parent, source);
        CHECK(ask_type(first_node(second.graph)));
        CHECK(cuGraphDestroyNode(second.node));
        CHECK(ask_type(add_empty_node(third.graph)));
        CHECK(cuGraphDestroy(parent));
      }
    });
  });
}

}  // namespace

SCENARIOS {
  declare_nodes();
  declare_children();

  Scenario("dead/failed-destroy-kills-nothing")
      .needs(fake_driver)
      .set("FAKE_CUDA_FAIL", "cuGraphDestroy:1:UNKNOWN,cuGraphExecDestroy:1:UNKNOWN")
      .runs([] {
        CUgraph graph = make_graph();
        CUgraphNode node = add_empty_node(graph);
        const Token& token = give_token(graph);
        CUgraphExec executable = instantiate(graph);
        EXPECT(cuGraphDestroy(graph), CUDA_ERROR_UNKNOWN);
        EXPECT(cuGraphExecDestroy(executable), CUDA_ERROR_UNKNOWN);
        CHECK(ask_type(node));
        CHECK(cuGraphDestroy(graph));
        CHECK(cuGraphExecDestroy(executable));
        REQUIRE(token.ended_once());
      });

  // With no newcomer at the address the driver refuses these too, but gives no cause.
  Scenario("dead/graph/used-and-destroyed-again")
      .reports(use_after_destroy("cuGraphGetNodes", "destroy_owner"))
      .reports(use_after_destroy("cuGraphInstantiateWithFlags", "destroy_owner"))
      .reports({"double-destroy", {"cuGraphDestroy"}, {"destroyed again", "destroyed", "created"}})
      .runs_with_twin([](bool mistaken) {
        CUgraph graph = make_graph();
        if (mistaken) destroy_owner(graph);
        CUgraphExec executable = nullptr;
        EXPECT(count_nodes(graph), answer_for(mistaken));
        EXPECT(cuGraphInstantiateWithFlags(&executable, graph, 0), answer_for(mistaken));
        EXPECT(cuGraphDestroy(graph), answer_for(mistaken));
      });

  Scenario("dead/executable/launched-and-destroyed-again")
      .reports(use_after_destroy("cuGraphLaunch"))
      .reports(
          {"double-destroy", {"cuGraphExecDestroy"}, {"destroyed", {"created", "instantiate"}}})
      .runs_with_twin([](bool mistaken) {
        CUgraphExec executable = instantiate(graph_with_a_node());
        if (mistaken) CHECK(cuGraphExecDestroy(executable));
        EXPECT(cuGraphLaunch(executable, nullptr), answer_for(mistaken));
        EXPECT(cuGraphExecDestroy(executable), answer_for(mistaken));
      });
}
