// An abandoned capture can be torn down in any order, and its user objects end exactly once.
#include <algorithm>

#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

using Order = std::vector<std::string>;

void for_each_order(Order steps, const std::function<void(const Order&, const std::string&)>& use) {
  std::ranges::sort(steps);
  do {
    std::string name;
    for (const std::string& step : steps) name += (name.empty() ? "" : ",") + step;
    use(steps, name);
  } while (std::ranges::next_permutation(steps).found);
}

bool comes_before(const Order& order, const char* first, const char* second) {
  return std::ranges::find(order, first) < std::ranges::find(order, second);
}

void require_runs_work(CUstream stream) {
  volatile int* value = pinned_int();
  CHECK(add_one(stream, value));
  CHECK(cuStreamSynchronize(stream));
  REQUIRE(*value == 1);
}

void declare_plain() {
  for_each_order({"origin", "fork", "graph"}, [](const Order& order, const std::string& name) {
    const bool graph_is_gone = comes_before(order, "origin", "graph");
    Scenario scenario("capture/teardown/" + name);
    if (graph_is_gone) scenario.reports({"double-destroy", {"cuGraphDestroy"}, {"destroyed"}});
    scenario.reports({"capture-abandoned", {}, {{"began", "begin_capture"}}, "warning"}).runs([=] {
      CUstream origin = begin_capture();
      CUstream fork = fork_from(origin);
      CUgraph graph = captured_graph(origin);
      const Token& token = give_token(graph);
      for (const std::string& step : order) {
        if (step != "graph") CHECK(cuStreamDestroy(step == "origin" ? origin : fork));
        if (step != "graph") continue;
        EXPECT(cuGraphDestroy(graph),
               graph_is_gone ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_ILLEGAL_STATE);
      }
      REQUIRE(token.ended_once());
      CHECK(cuCtxSynchronize());
    });
  });

  // pytorch/pytorch 190308
  Scenario("capture/teardown/exception-skips-the-end")
      .in_self_test()
      .reports({"capture-abandoned", {}, {{"began", "begin_capture"}}, "warning"})
      .runs_with_twin([](bool mistaken) {
        CUstream origin = begin_capture();
        CHECK(do_nothing(origin));
        if (!mistaken) CHECK(cuGraphDestroy(end_capture(origin)));
      });

  Scenario("capture/teardown/forks-are-released").reports({"capture-abandoned"}).runs([] {
    CUstream origin = begin_capture();
    CUstream fork = fork_from(origin);
    CHECK(cuStreamDestroy(origin));
    require_runs_work(fork);
  });

  Scenario("capture/teardown/context-reset")
      .bare(Ending::unspecified)
      .reports({"capture-abandoned", {}, {{"began", "begin_capture"}}})
      .runs([] {
        CUstream origin = begin_capture();
        fork_from(origin);
        const Token& token = give_token(captured_graph(origin));
        CHECK(cuDevicePrimaryCtxReset(0));
        use_device();
        REQUIRE(token.ended_once());
        require_runs_work(make_stream());
      });
}

// A conditional node whose body is being captured, with a user object on each level.
struct Hierarchy {
  explicit Hierarchy(CUgraph parent_graph) : parent(parent_graph) {
    CHECK(do_nothing(body_stream));
  }
  void require_released() const {
    REQUIRE(of_parent.ended_once() && of_body.ended_once());
    CHECK(cuCtxSynchronize());
  }

  CUgraph parent;
  CUgraph body = add_conditional(parent).graph;
  const Token& of_parent = give_token(parent);
  const Token& of_body = give_token(body);
  CUstream body_stream = begin_capture_into(body);
};

const char* const any_teardown_check =
    "capture-abandoned|destroy-during-capture|use-after-destroy|double-destroy";

void declare_conditional() {
  Scenario("capture/conditional/body-fails-then-parent-is-destroyed")
      .in_self_test()
      .bare(Ending::crashes)
      .reports({"capture-invalidated", {"cuStreamQuery"}})
      .runs_with_twin([](bool mistaken) {
        const Hierarchy graphs(make_graph());
        if (mistaken) cuStreamQuery(graphs.body_stream);
        if (mistaken) end_failed_capture(graphs.body_stream);
        if (!mistaken) REQUIRE(end_capture(graphs.body_stream) == graphs.body);
        require_runs_work(graphs.body_stream);
        CHECK(cuGraphDestroy(graphs.parent));
        graphs.require_released();
      });

  // Running the parent without its body would be a silent wrong answer.
  Scenario("capture/conditional/body-fails-then-parent-is-instantiated")
      .bare(Ending::unspecified)
      .reports({"capture-invalidated", {"cuStreamQuery"}})
      .reports({"use-after-destroy", {"cuGraphInstantiateWithFlags", "lost a child graph"}})
      .runs([] {
        const Hierarchy graphs(make_graph());
        cuStreamQuery(graphs.body_stream);
        end_failed_capture(graphs.body_stream);
        CUgraphExec executable = nullptr;
        EXPECT(cuGraphInstantiateWithFlags(&executable, graphs.parent, 0),
               CUDA_ERROR_INVALID_VALUE);
      });

  Scenario("capture/conditional/body-is-unjoined")
      .bare(Ending::crashes)
      .reports({"capture-unjoined", {}, {{"forked", "fork_from"}}})
      .runs([] {
        const Hierarchy graphs(make_graph());
        CUstream fork = fork_from(graphs.body_stream);
        EXPECT(end_failed_capture(graphs.body_stream), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
        require_runs_work(fork);
        CHECK(cuGraphDestroy(graphs.parent));
        graphs.require_released();
      });

  Scenario("capture/conditional/parent-is-destroyed-then-body-ends")
      .bare(Ending::crashes)
      .reports({.check = any_teardown_check, .or_more = true})
      .runs([] {
        const Hierarchy graphs(make_graph());
        CHECK(cuGraphDestroy(graphs.parent));
        CUgraph ended = nullptr;
        cuStreamEndCapture(graphs.body_stream, &ended);
        CHECK(cuStreamDestroy(graphs.body_stream));
        graphs.require_released();
      });

  // NVIDIA/cuda-python 2918
  for (const bool body_first : {true, false}) {
    Scenario(std::string("capture/conditional/both-invalidated/") +
             (body_first ? "body" : "parent") + "-ends-first")
        .bare(body_first ? Ending::crashes : Ending::unspecified)
        .reports({.check = "capture-invalidated", .words = {"cuCtxSynchronize"}, .or_more = true})
        .runs_with_twin([body_first](bool mistaken) {
          CUstream origin = begin_capture();
          const Hierarchy graphs(captured_graph(origin));
          if (mistaken) {
            REQUIRE(cuCtxSynchronize() != CUDA_SUCCESS);
            end_failed_capture(body_first ? graphs.body_stream : origin);
            end_failed_capture(body_first ? origin : graphs.body_stream);
          } else {
            end_capture(body_first ? graphs.body_stream : origin);
            end_capture(body_first ? origin : graphs.body_stream);
            CHECK(cuGraphDestroy(graphs.parent));
          }
          graphs.require_released();
          require_runs_work(origin);
          require_runs_work(graphs.body_stream);
        });
  }

  for (const bool body_first : {true, false}) {
    const std::string order = std::string(body_first ? "body" : "parent") + "-ends-first";
    const auto end_both = [body_first](CUstream origin, const Hierarchy& graphs) {
      CUgraph graph = nullptr;
      const CUresult body =
          body_first ? cuStreamEndCapture(graphs.body_stream, &graph) : CUDA_SUCCESS;
      EXPECT(end_failed_capture(origin), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
      return body_first ? body : cuStreamEndCapture(graphs.body_stream, &graph);
    };
    Scenario("capture/conditional/both-forbid-one-call/" + order)
        .bare(Ending::unspecified)
        .reports({"capture-invalidated", {"cuMemAlloc"}})
        .runs([end_both] {
          CUstream origin = begin_capture();
          const Hierarchy graphs(captured_graph(origin));
          CUdeviceptr memory = 0;
          REQUIRE(cuMemAlloc(&memory, 64) != CUDA_SUCCESS);
          end_both(origin, graphs);
          graphs.require_released();
          require_runs_work(origin);
          CHECK(cuCtxSynchronize());
        });

    // The parent's capture can never be ended, but the process lives and other streams work.
    Scenario("capture/conditional/each-invalidated-by-its-own-call/" + order)
        .bare(body_first ? Ending::crashes : Ending::unspecified)
        .reports({.check = "capture-invalidated", .times = 3})
        .runs([end_both] {
          CUstream unrelated = make_stream();
          CUstream origin = begin_capture(CU_STREAM_CAPTURE_MODE_RELAXED);
          const Hierarchy graphs(captured_graph(origin));
          REQUIRE(cuStreamQuery(graphs.body_stream) != CUDA_SUCCESS);
          REQUIRE(cuStreamQuery(origin) != CUDA_SUCCESS);
          EXPECT(end_both(origin, graphs), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
          REQUIRE(graphs.of_parent.ended_once() && graphs.of_body.ended_once());
          require_runs_work(unrelated);
          REQUIRE(cuCtxSynchronize() != CUDA_SUCCESS);
        });
  }

  for_each_order({"origin", "body", "parent"}, [](const Order& order, const std::string& name) {
    Scenario("capture/conditional/teardown/" + name)
        .bare(Ending::unspecified)
        .reports({.check = "capture-abandoned", .or_more = true})
        .tolerates(any_teardown_check)
        .runs([order] {
          CUstream origin = begin_capture();
          const Hierarchy graphs(captured_graph(origin));
          for (const std::string& step : order) {
            if (step == "parent") REQUIRE(cuGraphDestroy(graphs.parent) != CUDA_SUCCESS);
            if (step != "parent")
              CHECK(cuStreamDestroy(step == "body" ? graphs.body_stream : origin));
          }
          graphs.require_released();
        });
  });
}

}  // namespace

SCENARIOS {
  declare_plain();
  declare_conditional();
}
