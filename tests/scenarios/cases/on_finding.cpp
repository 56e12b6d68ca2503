// What CUGUARD_ON_FINDING does about a mistake.
#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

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

}  // namespace

SCENARIOS {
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
  scenario("report", "lets-a-release-through")
      .reports({"user-object-over-release", {}, {"released", "created"}, "error"})
      .runs([] {
        const Token& token = give_token(make_graph());
        CHECK(cuUserObjectRelease(token.object, 1));
        REQUIRE(token.ended_once());
      });
  scenario("report", "mends-no-capture")
      .reports({.check = "destroy-during-capture|capture-invalidated",
                .words = {"cuGraphExecDestroy"},
                .or_more = true})
      .runs([] { collect_during_capture(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED); });

  Scenario("on-finding/protects-with-no-history")
      .set("CUGUARD_NUM_CALLERS", "0")
      .bare(Ending::crashes)
      .reports({"double-destroy"})
      .runs(destroy_stream_twice);
}
