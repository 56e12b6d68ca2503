// What is said at the first sticky error, and which launches are then suspects.
#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/host/buffers.hpp"

using namespace scenarios;

namespace {

constexpr CUresult illegal_address = CUDA_ERROR_ILLEGAL_ADDRESS;

Report fault(std::vector<std::string> words, std::vector<Stack> stacks = {"noticed"}) {
  return {"device-fault", std::move(words), std::move(stacks), "error"};
}

// It returns the fault if launches block, and otherwise it may not have run yet.
CUresult launch_culprit(CUstream stream, bool mistaken) {
  return add_one(stream, mistaken ? nullptr : pinned_int());
}

void end_with(CUstream stream, bool mistaken) {
  EXPECT(cuStreamSynchronize(stream), mistaken ? illegal_address : CUDA_SUCCESS);
}

// Launches behind a held kernel succeed, since the fault cannot have happened yet.
void fault_among_others(bool mistaken) {
  CUstream stream = make_stream();
  CHECK(do_nothing(stream));
  CHECK(launch_culprit(stream, false));
  CHECK(cuStreamSynchronize(stream));
  const HeldWork work(stream);
  CHECK(launch_culprit(stream, mistaken));
  for (int round = 0; round < 20; ++round) CHECK(do_nothing(stream));
  work.release();
  end_with(stream, mistaken);
  EXPECT(cuCtxSynchronize(), mistaken ? illegal_address : CUDA_SUCCESS);
}

// Each clears the launches of a stream that is not itself synchronized.
void declare_proofs_of_health() {
  using Proof = void (*)(CUstream);
  const std::pair<const char*, Proof> proofs[] = {
      {"context", [](CUstream) { CHECK(cuCtxSynchronize()); }},
      {"query",
       [](CUstream stream) {
         REQUIRE(eventually([&] { return cuStreamQuery(stream) == CUDA_SUCCESS; }));
       }},
      {"event",
       [](CUstream stream) {
         CUevent event = make_event();
         CHECK(cuEventRecord(event, stream));
         CHECK(cuEventSynchronize(event));
       }},
      {"waiting-stream",
       [](CUstream stream) {
         CUstream waiter = make_stream();
         wait_for(waiter, stream);
         CHECK(cuStreamSynchronize(waiter));
       }},
      {"blocking-copy",
       [](CUstream) {
         int value = 0;
         CHECK(cuMemcpyDtoH(&value, source_of_one(), sizeof value));
       }},
      {"another-thread",
       [](CUstream stream) { on_another_thread([=] { CHECK(cuStreamSynchronize(stream)); }); }}};
  for (const auto& [name, proof] : proofs) {
    Scenario(std::string("fault/cleared-by/") + name)
        .reports(fault({"from 1 launch since", "healthy: add_one on stream #2"}))
        .runs([prove = proof] {
          CUstream cleared = make_stream(CU_STREAM_DEFAULT);
          CUstream stream = make_stream();
          CHECK(do_nothing(cleared));
          prove(cleared);
          CHECK(launch_culprit(stream, true));
          end_with(stream, true);
        });
  }

  Scenario("fault/not-cleared-by-another-stream")
      .reports(fault({"add_one on stream #1"}))
      .runs_with_twin([](bool mistaken) {
        CUstream stream = make_stream();
        CHECK(launch_culprit(stream, false));
        CHECK(cuStreamSynchronize(stream));
        const HeldWork work(stream, mistaken ? nullptr : pinned_int());
        CHECK(cuStreamSynchronize(make_stream()));
        work.release();
        end_with(stream, mistaken);
      });

  // Device 0's fault is met while device 1 is current, and device 1 faults later.
  Scenario("fault/each-device-has-its-own-suspects")
      .needs(fake_driver)
      .set("FAKE_CUDA_DEVICES", "2")
      .reports(fault({"cuEventSynchronize met", "healthy: spin_until, add_one on stream #1"}))
      .reports(fault({"cuStreamSynchronize met", "healthy: do_nothing, add_one on stream #2"}))
      .runs([] {
        CUstream first = make_stream();
        CUevent event = make_event();
        const HeldWork work(first, nullptr);
        CHECK(cuEventRecord(event, first));
        use_device(1);
        CUstream second = make_stream();
        CHECK(do_nothing(second));
        work.release();
        EXPECT(cuEventSynchronize(event), illegal_address);
        EXPECT(cuEventQuery(event), illegal_address);
        CHECK(launch_culprit(second, true));
        end_with(second, true);
      });

  Scenario("fault/not-cleared-by-another-device")
      .needs(fake_driver)
      .set("FAKE_CUDA_DEVICES", "2")
      .reports(fault({"add_one on the legacy stream"}))
      .runs([] {
        CUcontext first = current_context();
        const HeldWork work(nullptr, nullptr);
        use_device(1);
        CHECK(cuStreamSynchronize(nullptr));
        CHECK(cuCtxSynchronize());
        CHECK(cuCtxSetCurrent(first));
        work.release();
        end_with(nullptr, true);
      });
}

void declare_kinds_of_suspect() {
  Scenario("fault/launched-by-a-thread-that-has-gone")
      .reports(fault({"add_one on a per-thread stream"}))
      .runs_with_twin([](bool mistaken) {
        on_another_thread([=] { CHECK(launch_culprit(CU_STREAM_PER_THREAD, mistaken)); });
        EXPECT(cuCtxSynchronize(), mistaken ? illegal_address : CUDA_SUCCESS);
      });

  Scenario("fault/graph-is-a-suspect-and-its-capture-is-not")
      .reports(fault({"from 1 launch since", "healthy: executable graph #1 on stream"}))
      .runs_with_twin([](bool mistaken) {
        const CUdeviceptr address = mistaken ? 0 : Buffer().address;
        CUgraphExec executable = instantiate(capture_graph(write_by_kernel, address));
        CUstream stream = make_stream();
        CHECK(cuGraphLaunch(executable, stream));
        end_with(stream, mistaken);
      });

  Scenario("fault/library-kernel-that-was-unloaded")
      .reports(fault({"healthy: add_one on stream #1"}))
      .runs([] {
        CUlibrary library = load_kernel_library();
        CUstream stream = make_stream();
        int* nowhere = nullptr;
        int count = 1;
        void* arguments[] = {static_cast<void*>(&nowhere), &count};
        CHECK(launch(kernel_of(library, "add_one"), stream, arguments));
        cuLibraryUnload(library);
        end_with(stream, true);
      });

  Scenario("fault/after-more-launches-than-are-kept")
      .reports(fault({"from the last 2048 launches", "do_nothing (2047 times), add_one on stream"}))
      .runs([] {
        CUstream stream = make_stream();
        for (int round = 0; round < 2100; ++round) CHECK(do_nothing(stream));
        CHECK(launch_culprit(stream, true));
        end_with(stream, true);
      });

  Scenario("fault/polling-displaces-no-suspect").reports(fault({"add_one on stream #1"})).runs([] {
    CUstream stream = make_stream();
    CUstream idle = make_stream();
    const HeldWork work(stream, nullptr);
    for (int round = 0; round < 2100; ++round) CHECK(cuStreamQuery(idle));
    work.release();
    end_with(stream, true);
  });
}

void declare_freed_memory() {
  // The graph's argument bytes name the freed buffer, so the launch is only warned of.
  for (const bool is_cause : {true, false}) {
    Scenario(std::string("fault/graph-that-was-warned-of/") + (is_cause ? "faults" : "ends-well"))
        .set("CUGUARD_ON_FINDING", "report")
        .reports({.check = "graph-uses-freed", .or_more = true})
        .reports(is_cause ? fault({"; the cause: executable graph #1"}, {"noticed", "freed"})
                          : fault({"ADDRESS; the suspect, from 1 launch"}))
        .runs([is_cause] {
          const Buffer freed(Memory::device, large_bytes);
          const Buffer kept;
          CUgraphExec executable = instantiate(capture_graph([&](CUstream stream) {
            return write_by_struct(stream, is_cause ? freed.address : kept.address, freed.address);
          }));
          CHECK(freed.release());
          CUstream stream = make_stream();
          CHECK(cuGraphLaunch(executable, stream));
          end_with(stream, is_cause);
          if (is_cause) return;
          CHECK(launch_culprit(stream, true));
          end_with(stream, true);
        });
  }
}

}  // namespace

SCENARIOS {
  declare_proofs_of_health();
  declare_kinds_of_suspect();
  declare_freed_memory();

  const std::vector<std::string> among_others{
      "cuStreamSynchronize met CUDA_ERROR_ILLEGAL_ADDRESS; the suspects, from 23 launches",
      "healthy: spin_until, add_one (2 times), do_nothing (20 times) on stream #1"};
  Scenario("fault/suspects-are-folded")
      .reports(fault(among_others, {{"noticed", "end_with"}}))
      .runs_with_twin(fault_among_others);

  Scenario("fault/suspects-have-their-lines")
      .set("CUGUARD_MEMORY_CHECK", "full")
      .reports(fault(among_others,
                     {{"suspect add_one on stream #1", "launch_culprit"},
                      {"suspect do_nothing on stream #1 (20 times)", "fault_among_others"}}))
      .runs_with_twin(fault_among_others);

  Scenario("fault/blocking-launch-is-the-one-suspect")
      .set("CUDA_LAUNCH_BLOCKING", "1")
      .reports(fault({"cuLaunchKernel met", "from 1 launch since", "healthy: add_one on stream"},
                     {{"noticed", "launch_culprit"}}))
      .runs_with_twin([](bool mistaken) {
        CUstream stream = make_stream();
        CHECK(do_nothing(stream));
        EXPECT(launch_culprit(stream, mistaken), mistaken ? illegal_address : CUDA_SUCCESS);
      });

  Scenario("fault/met-only-by-a-call-without-a-hook")
      .reports(fault({"cuFuncGetName met", "add_one on stream #1"}))
      .runs([] {
        CHECK(launch_culprit(make_stream(), true));
        const char* name = nullptr;
        REQUIRE(
            eventually([&] { return cuFuncGetName(&name, kernel("add_one")) == illegal_address; }));
      });

  // The driver that was measured keeps the error even after a reset.
  Scenario("fault/second-fault-after-a-reset")
      .needs(fake_driver)
      .reports(fault({"cuStreamSynchronize met", "from 1 launch since"}))
      .reports(fault({"cuCtxSynchronize met", "from 1 launch since"}))
      .runs([] {
        CHECK(launch_culprit(nullptr, true));
        end_with(nullptr, true);
        CHECK(cuDevicePrimaryCtxReset(0));
        use_device();
        CUfunction function = nullptr;
        CHECK(cuModuleGetFunction(&function, load_kernels(), "add_one"));
        int* nowhere = nullptr;
        int count = 1;
        void* arguments[] = {static_cast<void*>(&nowhere), &count};
        CHECK(launch(function, nullptr, arguments));
        EXPECT(cuCtxSynchronize(), illegal_address);
      });
}
