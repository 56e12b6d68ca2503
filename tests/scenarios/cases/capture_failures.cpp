// A failed capture gives one finding, which names the call that broke it.
#include "tests/scenarios/cases/newcomers.hpp"
#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

struct Culprit {
  const char* name;
  const char* call;
  bool on_other_thread;
  void (*make)(CUstream origin, CUstream unrelated);
};

const Culprit culprits[] = {
    {"query-of-the-origin", "cuStreamQuery", false, [](CUstream s, CUstream) { cuStreamQuery(s); }},
    {"id-of-the-origin", "cuStreamGetId", false,
     [](CUstream s, CUstream) {
       unsigned long long id = 0;
       cuStreamGetId(s, &id);
     }},
    {"synchronize-of-another-stream", "cuStreamSynchronize", false,
     [](CUstream, CUstream s) { cuStreamSynchronize(s); }},
    {"query-on-another-thread", "cuStreamQuery", true,
     [](CUstream, CUstream s) { cuStreamQuery(s); }},
    {"context-synchronize-on-another-thread", "cuCtxSynchronize", true,
     [](CUstream, CUstream) { cuCtxSynchronize(); }},
    {"call-without-a-hook", "cuCtxSetLimit", false,
     [](CUstream, CUstream) { cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 4096); }},
    {"allocation", "cuMemAlloc", false,
     [](CUstream, CUstream) {
       CUdeviceptr memory = 0;
       cuMemAlloc(&memory, 64);
     }},
};

void break_capture(const Culprit& culprit, CUstream origin, CUstream unrelated) {
  culprit.make(origin, unrelated);
}

void declare_culprits() {
  for (const Culprit& culprit : culprits) {
    Scenario(std::string("capture/invalidated/") + culprit.name)
        .in_self_test(culprit.on_other_thread)
        .reports({"capture-invalidated",
                  {culprit.call},
                  {{"invalidated", "break_capture"}, {"began", "begin_capture"}},
                  "error"})
        .runs_with_twin([culprit](bool mistaken) {
          CUstream unrelated = make_stream();
          CUstream origin = begin_capture();
          CHECK(do_nothing(origin));
          const Token& token = give_token(captured_graph(origin));
          if (!mistaken) CHECK(cuGraphDestroy(end_capture(origin)));

          const auto intrude = [&] { break_capture(culprit, origin, unrelated); };
          culprit.on_other_thread ? on_another_thread(intrude) : intrude();
          if (mistaken) {
            // Follow-on errors, and a second culprit, add nothing to the report.
            EXPECT(do_nothing(origin), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
            REQUIRE(cuStreamQuery(origin) != CUDA_SUCCESS);
            EXPECT(end_failed_capture(origin), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
          }
          REQUIRE(token.ended_once());
          CHECK(cuStreamDestroy(origin));
        });
  }
}

void free_on_legacy_stream(CUdeviceptr memory) { cuMemFreeAsync(memory, CU_STREAM_LEGACY); }
void last_launch_on_fork(CUstream fork) { CHECK(do_nothing(fork)); }

void declare_ends() {
  Scenario("capture/invalidated/ended-on-a-fork")
      .reports({"capture-invalidated", {"cuStreamEndCapture"}, {"began"}})
      .runs([] {
        CUstream origin = begin_capture();
        EXPECT(end_failed_capture(fork_from(origin)), CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
        end_failed_capture(origin);
      });

  Scenario("capture/invalidated/ended-on-another-thread")
      .reports({"capture-invalidated", {}, {from_another_thread("began")}})
      .runs_with_twin([](bool mistaken) {
        CUstream origin = begin_capture(mistaken ? CU_STREAM_CAPTURE_MODE_GLOBAL
                                                 : CU_STREAM_CAPTURE_MODE_RELAXED);
        on_another_thread([&] {
          if (!mistaken) return CHECK(cuGraphDestroy(end_capture(origin)));
          EXPECT(end_failed_capture(origin), CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
        });
        CHECK(cuStreamDestroy(origin));
      });

  // deepseek-ai/DeepEP 62
  Scenario("capture/unjoined/names-the-fork")
      .in_self_test()
      .reports({"capture-unjoined",
                {"stream #"},
                {"began", {"forked", "fork_from"}, {"last operation", "last_launch_on_fork"}},
                "error"})
      .runs_with_twin([](bool mistaken) {
        CUstream origin = begin_capture();
        CUstream joined = fork_from(origin);
        CUstream forgotten = fork_from(joined);
        last_launch_on_fork(forgotten);
        if (!mistaken) wait_for(joined, forgotten);
        wait_for(origin, joined);
        if (!mistaken) return run_graph(end_capture(origin));
        EXPECT(end_failed_capture(origin), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
      });

  Scenario("capture/unjoined/fork-was-destroyed")
      .reports({"capture-unjoined", {}, {{"forked", "fork_from"}}})
      .runs_with_twin([](bool mistaken) {
        CUstream origin = begin_capture();
        CUstream fork = fork_from(origin);
        if (!mistaken) wait_for(origin, fork);
        CHECK(cuStreamDestroy(fork));
        if (!mistaken) return run_graph(end_capture(origin));
        EXPECT(end_failed_capture(origin), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
      });
}

// NVIDIA/cuda-python 2776 and 2834: a failed end frees the graph, which the host then destroys.
void declare_freed_graphs() {
  for (const bool own_graph : {false, true}) {
    for (const bool unjoined : {false, true}) {
      const std::string check = unjoined ? "capture-unjoined" : "capture-invalidated";
      Scenario(std::string("capture/freed-graph/") + (own_graph ? "own/" : "kept/") + check)
          .bare(Ending::crashes_or_fails)
          .reports({check})
          .reports({"double-destroy", {"cuGraphDestroy"}, {{"destroyed", "end_failed_capture"}}})
          .runs_with_twin([=](bool mistaken) {
            fill_allocator_caches(make_graph, cuGraphDestroy);
            CUstream origin = own_graph ? begin_capture_into(make_graph()) : begin_capture();
            CUgraph graph = captured_graph(origin);
            const Token& token = give_token(graph);
            CUstream fork = fork_from(origin);
            if (!mistaken || !unjoined) wait_for(origin, fork);
            if (mistaken && !unjoined) cuStreamQuery(origin);
            if (mistaken) end_failed_capture(origin);
            if (!mistaken) REQUIRE(end_capture(origin) == graph);

            const auto newcomers = newcomers_up_to(graph, make_graph, cuGraphDestroy);
            EXPECT(cuGraphDestroy(graph), mistaken ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS);
            for (CUgraph newcomer : newcomers) CHECK(cuGraphDestroy(newcomer));
            REQUIRE(token.ended_once());
          });
    }
  }
}

}  // namespace

SCENARIOS {
  declare_culprits();
  declare_ends();
  declare_freed_graphs();

  // NVIDIA/warp 1714: the free succeeds, so no error points to it.
  Scenario("capture/invalidated/free-on-the-legacy-stream")
      .reports({"capture-invalidated", {"cuMemFreeAsync"}, {{"invalidated", "free_on_legacy"}}})
      .runs_with_twin([](bool mistaken) {
        CUdeviceptr memory = 0;
        CHECK(cuMemAllocAsync(&memory, 64, CU_STREAM_LEGACY));
        CHECK(cuCtxSynchronize());
        CUstream origin = make_stream(mistaken ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING);
        CHECK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        CHECK(do_nothing(origin));
        on_another_thread([&] { free_on_legacy_stream(memory); });
        if (!mistaken) return run_graph(end_capture(origin));
        EXPECT(end_failed_capture(origin), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
      });

  Scenario("capture/invalidated/spares-a-relaxed-capture-beside-it")
      .reports({"capture-invalidated", {"cuStreamQuery"}})
      .runs([] {
        CUstream broken = begin_capture(CU_STREAM_CAPTURE_MODE_RELAXED);
        CUstream whole = begin_capture(CU_STREAM_CAPTURE_MODE_RELAXED);
        REQUIRE(cuStreamQuery(broken) != CUDA_SUCCESS);
        CHECK(do_nothing(whole));
        CHECK(cuGraphDestroy(end_capture(whole)));
        end_failed_capture(broken);
      });
}
