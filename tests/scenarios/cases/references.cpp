// Who holds a user object.
#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

const Report over_release{"user-object-over-release", {}, {"released", "created"}, "error"};

}  // namespace

SCENARIOS {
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
