// When the host may touch managed memory on a limited device. Each rule is tried on the fake's
// limited device and under emulation: broken it is a crash with its explanation, kept it is silent.
#include "tests/scenarios/harness/scenario.hpp"

using namespace scenarios;

namespace {

// Returns the memory to touch, which is closed when `mistaken` and open otherwise.
using Rule = volatile int* (*)(bool mistaken);

void declare_rule(const std::string& name, Rule rule, const std::vector<std::string>& words = {}) {
  for (const Device device : {Device::limited, Device::emulated}) {
    Scenario("managed/rule/" + name + "/" + name_of(device))
        .on(device)
        .bare(Ending::crashes)
        .guarded(Ending::crashes)
        .prints("armed")
        .reports(
            {"managed-access-while-busy", words, {"accessed", "allocated", "launched"}, "error"})
        .runs_with_twin([rule](bool mistaken) {
          volatile int* memory = rule(mistaken);
          if (mistaken) say("armed");
          *memory = *memory + 1;
        });
  }
}

// A stream with a kernel that does not use managed memory, and has surely finished.
CUstream busy_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
  CUstream stream = make_stream(flags);
  volatile int* ran = pinned_int();
  CHECK(add_one(stream, ran));
  REQUIRE(eventually([&] { return *ran == 1; }));
  return stream;
}

void attach(volatile int* memory, CUstream stream, unsigned flags) {
  CHECK(cuStreamAttachMemAsync(stream, device_address(memory), 0, flags));
}

volatile int* attached_int(CUstream stream) {
  volatile int* memory = managed_int();
  attach(memory, stream, CU_MEM_ATTACH_SINGLE);
  CHECK(cuStreamSynchronize(stream));
  return memory;
}

// For the rules in which one kind of work makes a stream busy.
volatile int* after(bool mistaken, const std::function<CUresult(CUstream, CUdeviceptr)>& enqueue) {
  volatile int* memory = managed_int();
  CUstream stream = make_stream();
  CHECK(enqueue(stream, device_address(memory)));
  if (!mistaken) CHECK(cuStreamSynchronize(stream));
  return memory;
}

CUgraph graph_with_a_kernel() {
  CUstream origin = begin_capture();
  CHECK(do_nothing(origin));
  return end_capture(origin);
}

CUgreenCtx make_green_context() {
  CUdevResource all{}, part{};
  unsigned parts = 1;
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CHECK(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
  CHECK(cuDevSmResourceSplitByCount(&part, &parts, &all, nullptr, 0, 8));
  CHECK(cuDevResourceGenerateDesc(&description, &part, 1));
  CHECK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  return green;
}

CUstream make_green_stream(CUgreenCtx green) {
  CUstream stream = nullptr;
  CHECK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
  return stream;
}

void declare_kinds_of_work() {
  declare_rule("kernel",
               [](bool mistaken) {
                 return after(mistaken, [](CUstream s, CUdeviceptr) { return do_nothing(s); });
               },
               {"do_nothing"});
  declare_rule("kernel-with-a-configuration",
               [](bool mistaken) {
                 return after(mistaken, [](CUstream s, CUdeviceptr) {
                   const CUlaunchConfig configuration{1, 1, 1, 1, 1, 1, 0, s};
                   return cuLaunchKernelEx(&configuration, kernel("do_nothing"), nullptr, nullptr);
                 });
               },
               {"do_nothing"});
  declare_rule("kernel-of-a-library",
               [](bool mistaken) {
                 return after(mistaken, [](CUstream s, CUdeviceptr) {
                   return launch(kernel_of(load_kernel_library(), "do_nothing"), s);
                 });
               },
               {"do_nothing"});
  declare_rule("cooperative-kernel", [](bool mistaken) {
    return after(mistaken, [](CUstream s, CUdeviceptr) {
      return cuLaunchCooperativeKernel(kernel("do_nothing"), 1, 1, 1, 1, 1, 1, 0, s, nullptr);
    });
  });
  declare_rule("set", [](bool mistaken) {
    return after(mistaken, [](CUstream s, CUdeviceptr p) { return cuMemsetD32Async(p, 1, 1, s); });
  });
  declare_rule("copy", [](bool mistaken) {
    return after(mistaken, [](CUstream s, CUdeviceptr p) {
      CUdeviceptr source = 0;
      CHECK(cuMemAlloc(&source, sizeof(int)));
      return cuMemcpyDtoDAsync(p, source, sizeof(int), s);
    });
  });
  declare_rule("set-of-other-memory-leaves-it-open", [](bool mistaken) {
    return after(true, [=](CUstream s, CUdeviceptr managed) {
      return cuMemsetD32Async(mistaken ? managed : device_address(pinned_int()), 1, 1, s);
    });
  });
  declare_rule("graph-launched-not-captured", [](bool mistaken) {
    volatile int* memory = managed_int();
    CUgraphExec executable = instantiate(graph_with_a_kernel());
    if (mistaken) CHECK(cuGraphLaunch(executable, nullptr));
    return memory;
  });
}

void declare_proofs() {
  declare_rule("context-synchronize", [](bool mistaken) {
    volatile int* memory = managed_int();
    busy_stream();
    CUstream last = busy_stream();
    CHECK(mistaken ? cuStreamSynchronize(last) : cuCtxSynchronize());
    return memory;
  });
  declare_rule("stream-query", [](bool mistaken) {
    volatile int* memory = managed_int();
    CUstream stream = make_stream();
    const HeldWork work(stream);
    EXPECT(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    work.release();
    if (!mistaken) REQUIRE(eventually([&] { return cuStreamQuery(stream) == CUDA_SUCCESS; }));
    return memory;
  });
  declare_rule("event-covers-only-earlier-work", [](bool mistaken) {
    volatile int* memory = managed_int();
    CUstream stream = busy_stream();
    CUevent event = make_event();
    CHECK(cuEventRecord(event, stream));
    if (mistaken) CHECK(do_nothing(stream));
    CHECK(cuEventSynchronize(event));
    return memory;
  });
  declare_rule("event-wait-carries-the-proof", [](bool mistaken) {
    volatile int* memory = managed_int();
    CUstream first = busy_stream();
    CUstream second = busy_stream();
    wait_for(second, first);
    CHECK(cuStreamDestroy(mistaken ? second : first));
    CHECK(cuStreamSynchronize(mistaken ? first : second));
    return memory;
  });
  declare_rule("legacy-stream-covers-a-blocking-stream-that-only-waits", [](bool mistaken) {
    volatile int* memory = managed_int();
    wait_for(make_stream(mistaken ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT), busy_stream());
    CHECK(cuStreamSynchronize(nullptr));
    return memory;
  });
  declare_rule("primary-context-waits-with-its-green-contexts", [](bool mistaken) {
    volatile int* memory = managed_int();
    CUgreenCtx green = make_green_context();
    CUgreenCtx sibling = make_green_context();
    CUevent event = make_event();
    CHECK(cuEventRecord(event, busy_stream()));
    CHECK(mistaken ? cuGreenCtxWaitEvent(sibling, event)
                   : cuCtxWaitEvent(current_context(), event));
    CUstream later = make_green_stream(green);
    CHECK(launch(kernel_of(load_kernel_library(), "do_nothing"), later));
    CHECK(cuStreamSynchronize(later));
    return memory;
  });
  declare_rule("primary-context-records-its-green-contexts", [](bool mistaken) {
    volatile int* memory = managed_int();
    CUgreenCtx sibling = make_green_context();
    CUevent event = make_event();
    CHECK(launch(kernel_of(load_kernel_library(), "do_nothing"),
                 make_green_stream(make_green_context())));
    CHECK(mistaken ? cuGreenCtxRecordEvent(sibling, event)
                   : cuCtxRecordEvent(current_context(), event));
    CHECK(cuEventSynchronize(event));
    return memory;
  });
  declare_rule("event-in-a-graph-covers-only-that-graph", [](bool mistaken) {
    volatile int* memory = managed_int();
    CUevent event = make_event();
    CUstream origin = begin_capture();
    CHECK(do_nothing(origin));
    CHECK(cuEventRecordWithFlags(event, origin, CU_EVENT_RECORD_EXTERNAL));
    CUgraphExec recording = instantiate(end_capture(origin));
    CUgraphExec unrelated = instantiate(graph_with_a_kernel());
    CHECK(cuGraphLaunch(recording, origin));
    if (mistaken) CHECK(cuGraphLaunch(unrelated, make_stream()));
    CHECK(cuEventSynchronize(event));
    return memory;
  });
  declare_rule("synchronous-copy-covers-blocking-streams", [](bool mistaken) {
    volatile int* memory = managed_int();
    CUdeviceptr source = 0;
    CHECK(cuMemAlloc(&source, sizeof(int)));
    busy_stream(mistaken ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT);
    int copy = 0;
    CHECK(cuMemcpyDtoH(&copy, source, sizeof copy));
    return memory;
  });
  declare_rule("per-thread-streams-are-separate", [](bool mistaken) {
    volatile int* memory = managed_int();
    CHECK(do_nothing(CU_STREAM_PER_THREAD));
    const auto synchronize = [] { CHECK(cuStreamSynchronize(CU_STREAM_PER_THREAD)); };
    mistaken ? on_another_thread(synchronize) : synchronize();
    return memory;
  });
  declare_rule("host-function-leaves-its-stream-idle", [](bool mistaken) {
    static std::atomic<bool> ran{false};
    volatile int* memory = managed_int();
    CUstream stream = busy_stream();
    CHECK(cuLaunchHostFunc(mistaken ? make_stream() : stream, [](void*) { ran = true; }, nullptr));
    REQUIRE(eventually([] { return ran.load(); }));
    pause_ms(20);
    return memory;
  });
}

void declare_attachment() {
  // microsoft/WSL 41483, ml-explore/mlx 3645
  declare_rule("new-allocation-after-an-unrelated-launch", [](bool mistaken) {
    busy_stream();
    CUdeviceptr address = 0;
    CHECK(allocate_managed(&address, 64, mistaken ? CU_MEM_ATTACH_GLOBAL : CU_MEM_ATTACH_HOST));
    return reinterpret_cast<volatile int*>(address);
  });
  declare_rule("attached-to-one-stream", [](bool mistaken) {
    CUstream own = make_stream();
    volatile int* memory = attached_int(own);
    CHECK(do_nothing(mistaken ? own : make_stream()));
    return memory;
  });
  declare_rule("attaching-is-stream-ordered", [](bool mistaken) {
    volatile int* memory = managed_int();
    CUstream stream = make_stream();
    const HeldWork work(stream);
    attach(memory, stream, CU_MEM_ATTACH_HOST);
    if (mistaken) return memory;
    work.release();
    CHECK(cuStreamSynchronize(stream));
    CHECK(do_nothing(stream));
    return memory;
  });
  declare_rule("attachment-reverts-with-its-stream", [](bool mistaken) {
    CUstream own = make_stream();
    volatile int* memory = attached_int(own);
    if (mistaken) CHECK(cuStreamDestroy(own));
    CHECK(cuCtxSynchronize());
    busy_stream();
    return memory;
  });
}

void CUDA_CB times_ten(void* value) { *static_cast<int*>(value) *= 10; }

void declare_legal_touches(Device device) {
  const std::string suffix = "/" + name_of(device);

  // cuda.h: work queued behind a host function does not make its stream busy until it returns.
  Scenario("managed/rule/host-function-finds-its-stream-idle" + suffix).on(device).runs([] {
    volatile int* memory = managed_int();
    CUstream stream = make_stream();
    const HeldWork work(stream, memory);
    CHECK(cuLaunchHostFunc(stream, times_ten, const_cast<int*>(memory)));
    CHECK(add_one(stream, memory));
    work.release();
    CHECK(cuStreamSynchronize(stream));
    REQUIRE(*memory == 11);
  });

  Scenario("managed/rule/host-function-during-the-free" + suffix)
      .on(device)
      .bare(Ending::crashes)
      .guarded(Ending::crashes)
      .reports({"managed-access-while-busy", {}, {"accessed", "allocated", "launched"}})
      .runs_with_twin([](bool mistaken) {
        static std::atomic<int> seen{0};
        volatile int* memory = managed_int();
        CUstream stream = make_stream();
        if (mistaken) busy_stream();
        const HeldWork work(stream, memory);
        const CUhostFn read = [](void* value) { seen = *static_cast<int*>(value); };
        CHECK(cuLaunchHostFunc(stream, read, const_cast<int*>(memory)));
        work.release_soon();
        CHECK(cuMemFree(device_address(memory)));
        REQUIRE(seen == 1);
      });

  Scenario("managed/rule/memory-outlives-a-green-context" + suffix).on(device).runs([] {
    CUcontext primary = current_context();
    CUgreenCtx green = make_green_context();
    CUcontext converted = nullptr;
    CHECK(cuCtxFromGreenCtx(&converted, green));
    CHECK(cuCtxSetCurrent(converted));
    volatile int* memory = managed_int();
    CHECK(cuCtxSetCurrent(primary));
    CHECK(cuGreenCtxDestroy(green));
    REQUIRE(is_open(memory));
    CHECK(cuMemFree(device_address(memory)));
  });

  Scenario("managed/rule/host-node-needs-no-fault-handler" + suffix)
      .on(device)
      .set("CUGUARD_MANAGED_FAULT", "ignore")
      .runs([] {
        volatile int* memory = managed_int();
        CUstream origin = begin_capture();
        CHECK(add_one(origin, memory));
        CHECK(cuLaunchHostFunc(origin, times_ten, const_cast<int*>(memory)));
        CHECK(add_one(origin, memory));
        run_graph(end_capture(origin));
        REQUIRE(*memory == 11);
      });

  Scenario("managed/rule/failed-free-keeps-the-attachment" + suffix)
      .on(device)
      .reports({"capture-invalidated", {"cuMemFree"}})
      .runs([] {
        volatile int* memory = managed_int();
        CUstream stream = make_stream();
        CHECK(cuStreamAttachMemAsync(stream, device_address(memory), 0, CU_MEM_ATTACH_HOST));
        CHECK(cuStreamSynchronize(stream));
        CUstream origin = begin_capture();
        REQUIRE(cuMemFree(device_address(memory)) != CUDA_SUCCESS);
        EXPECT(end_failed_capture(origin), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        CHECK(do_nothing(stream));
        REQUIRE(is_open(memory));
      });
}

}  // namespace

SCENARIOS {
  declare_kinds_of_work();
  declare_proofs();
  declare_attachment();
  for (const Device device : {Device::limited, Device::emulated}) declare_legal_touches(device);
}
