// Each thread's handles are kept apart for speed, which must not show when threads share them.
#include <array>

#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

constexpr int thread_count = 4;

// The threads are all alive at once, so that none inherits another's heap.
template <class Handle>
std::array<Handle, thread_count> one_from_each_thread(const std::function<Handle()>& make) {
  std::array<Handle, thread_count> handles{};
  Barrier turn(thread_count);
  on_threads(thread_count, [&](int index) {
    for (int maker = 0; maker < thread_count; ++maker) {
      if (maker == index) handles[index] = make();
      turn.meet();
    }
  });
  return handles;
}

}  // namespace

SCENARIOS {
  Scenario("threads/graph-takes-every-threads-nodes-with-it")
      .bare(Ending::crashes_or_fails)
      .reports({"use-after-destroy", {"cuGraphNodeGetType"}, {from_another_thread("created")}})
      .runs_with_twin([](bool mistaken) {
        CUgraph graph = make_graph();
        const auto nodes = one_from_each_thread<CUgraphNode>([&] { return add_empty_node(graph); });
        if (mistaken) CHECK(cuGraphDestroy(graph));
        for (CUgraphNode node : nodes) {
          CUgraphNodeType type{};
          EXPECT(cuGraphNodeGetType(node, &type),
                 mistaken ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS);
        }
      });

  Scenario("threads/context-takes-every-threads-events-with-it")
      .bare(Ending::crashes)
      .reports({"use-after-destroy", {"cuEventRecord"}, {from_another_thread("created")}})
      .runs_with_twin([](bool mistaken) {
        const auto events = one_from_each_thread<CUevent>([] {
          CUevent event = make_event();
          for (int round = 0; round < 300; ++round) CHECK(cuEventDestroy(make_event()));
          return event;
        });
        if (mistaken) CHECK(cuDevicePrimaryCtxReset(0));
        use_device();
        one_from_each_thread<CUresult>([] {
          for (int round = 0; round < 100; ++round) CHECK(cuEventDestroy(make_event()));
          return CUDA_SUCCESS;
        });
        for (CUevent event : events) {
          EXPECT(cuEventRecord(event, nullptr),
                 mistaken ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS);
        }
      });

  Scenario("threads/reference-moved-to-another-threads-graph")
      .bare(Ending::fails)
      .reports({"user-object-over-release"})
      .runs_with_twin([](bool mistaken) {
        for (CUgraph graph : one_from_each_thread<CUgraph>(make_graph)) {
          const Token& token = give_token(graph);
          if (mistaken) EXPECT(cuUserObjectRelease(token.object, 1), CUDA_ERROR_INVALID_VALUE);
          REQUIRE(token.runs == 0);
          CHECK(cuGraphDestroy(graph));
          REQUIRE(token.ended_once());
        }
      });

  // Each thread swaps a graph of its own for another's, which it then extends, embeds and destroys.
  Scenario("threads/graphs-change-hands").needs(cuda_13).runs([] {
    std::atomic<CUgraph> shared{make_graph()};
    on_threads(thread_count, [&](int) {
      for (int round = 0; round < rounds(300); ++round) {
        CUgraph own = make_graph();
        add_empty_node(own);
        CUgraph other = shared.exchange(own);
        const Token& token = give_token(other);
        CHECK(cuGraphDestroyNode(add_empty_node(other)));
        CUgraph parent = make_graph();
        add_child(parent, other, CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE);
        CHECK(cuEventDestroy(make_event()));
        CHECK(cuGraphDestroy(parent));
        REQUIRE(eventually([&] { return token.runs == 1; }));
      }
    });
  });
}
