// A graph outlives code, an event or an array that it names. Each twin ends one that it does not.
#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/host/buffers.hpp"

using namespace scenarios;

namespace {

// A copy of add_one in a module or a library of its own.
class LoadedCode {
 public:
  explicit LoadedCode(bool as_library) {
    if (as_library) {
      library_ = load_kernel_library();
      function_ = kernel_of(library_, "add_one");
    } else {
      module_ = load_kernels();
      CHECK(cuModuleGetFunction(&function_, module_, "add_one"));
    }
  }

  CUgraph capture(CUdeviceptr address) const {
    int count = 1;
    void* arguments[] = {&address, &count};
    return capture_graph([&](CUstream stream) { return launch(function_, stream, arguments); });
  }

  void unload() const { CHECK(library_ ? cuLibraryUnload(library_) : cuModuleUnload(module_)); }

 private:
  CUmodule module_ = nullptr;
  CUlibrary library_ = nullptr;
  CUfunction function_ = nullptr;
};

Report unloaded_code(const char* step) {
  return {"graph-uses-freed",
          {step, "code that it names was unloaded"},
          {step, "unloaded", "captured as *"},
          "error"};
}

CUgraphExec record_in_a_capture(CUevent, CUevent named) {
  return into_executable(capture_graph([=](CUstream stream) {
    return cuEventRecordWithFlags(named, stream, CU_EVENT_RECORD_EXTERNAL);
  }));
}

CUgraphExec wait_in_a_capture(CUevent, CUevent named) {
  return into_executable(capture_graph(
      [=](CUstream stream) { return cuStreamWaitEvent(stream, named, CU_EVENT_WAIT_EXTERNAL); }));
}

CUgraphExec replace_events(CUevent former, CUevent named) {
  CUgraph graph = make_graph();
  CUgraphNode records[2] = {}, waits[2] = {};
  for (int i = 0; i < 2; ++i) {
    CHECK(cuGraphAddEventRecordNode(&records[i], graph, waits, i, former));
    CHECK(cuGraphAddEventWaitNode(&waits[i], graph, &records[i], 1, former));
  }
  CHECK(cuGraphEventRecordNodeSetEvent(records[0], named));
  CHECK(cuGraphEventWaitNodeSetEvent(waits[0], named));
  CUgraphExec executable = instantiate(graph);
  CHECK(cuGraphExecEventRecordNodeSetEvent(executable, records[1], named));
  CHECK(cuGraphExecEventWaitNodeSetEvent(executable, waits[1], named));
  return executable;
}

}  // namespace

SCENARIOS {
  for (const bool as_library : {false, true}) {
    Scenario(std::string("memory/graph/unloaded/") + (as_library ? "library" : "module"))
        .bare(Ending::crashes)
        .reports(unloaded_code("launched"))
        .runs_with_twin([as_library](bool mistaken) {
          const Buffer sum;
          const LoadedCode named(as_library), other(as_library);
          CUgraphExec executable = into_executable(named.capture(sum.address));
          CHECK(replay(executable));
          (mistaken ? named : other).unload();
          EXPECT(replay(executable), refused_if(mistaken));
          REQUIRE(read_int(sum.address) == (mistaken ? 1 : 2));
        });
  }

  // The bare driver reads the freed function, and then crashes or returns an error.
  for (const bool clones : {false, true}) {
    Scenario(std::string("memory/graph/unloaded/before-") + (clones ? "a-clone" : "instantiation"))
        .bare(Ending::unspecified)
        .reports(unloaded_code(clones ? "cloned" : "instantiated"))
        .runs_with_twin([clones](bool mistaken) {
          const LoadedCode named(false), other(false);
          CUgraph graph = named.capture(Buffer().address), clone = nullptr;
          (mistaken ? named : other).unload();
          CUgraphExec executable = nullptr;
          EXPECT(clones ? cuGraphClone(&clone, graph)
                        : cuGraphInstantiateWithFlags(&executable, graph, 0),
                 refused_if(mistaken));
          CHECK(cuGraphDestroy(graph));
        });
  }

  Scenario("memory/graph/unloaded/after-an-update")
      .bare(Ending::crashes)
      .reports(unloaded_code("launched"))
      .runs_with_twin([](bool mistaken) {
        const Buffer sum;
        const LoadedCode older(false), newer(false);
        CUgraphExec executable = into_executable(older.capture(sum.address));
        CUgraphExecUpdateResultInfo outcome{};
        CHECK(cuGraphExecUpdate(executable, newer.capture(sum.address), &outcome));
        (mistaken ? newer : older).unload();
        EXPECT(replay(executable), refused_if(mistaken));
        REQUIRE(is_untouched(sum.address) == mistaken);
      });

  Scenario("memory/graph/destroyed-array")
      .bare(Ending::crashes)
      .reports({"graph-uses-freed",
                {"launched", "array #2, which it names, was destroyed"},
                {"launched", "destroyed", "captured as *"},
                "error"})
      .runs_with_twin([](bool mistaken) {
        const CUDA_ARRAY_DESCRIPTOR row{256, 0, CU_AD_FORMAT_SIGNED_INT32, 1};
        CUarray other = nullptr, named = nullptr;
        CHECK(cuArrayCreate(&other, &row));
        CHECK(cuArrayCreate(&named, &row));
        const Buffer from(Memory::pinned);
        CUgraphExec executable = into_executable(capture_graph([&](CUstream stream) {
          return cuMemcpyHtoAAsync(named, 0, from.on_host(), from.bytes, stream);
        }));
        CHECK(replay(executable));
        CHECK(cuArrayDestroy(mistaken ? named : other));
        EXPECT(replay(executable), refused_if(mistaken));
      });

  const struct {
    const char* name;
    CUgraphExec (*build)(CUevent former, CUevent named);
    const char* label;
    Ending bare;
  } event_nodes[] = {
      {"record", record_in_a_capture, "captured as *", Ending::hangs},
      {"wait", wait_in_a_capture, "captured as *", Ending::crashes},
      {"replaced", replace_events, "set as *", Ending::hangs},
  };
  for (const auto& row : event_nodes) {
    Scenario(std::string("memory/graph/destroyed-event/") + row.name)
        .bare(row.bare)
        .reports({"graph-uses-freed",
                  {"launched", "event #2, which it names, was destroyed"},
                  {"launched", "destroyed", row.label},
                  "error"})
        .runs_with_twin([row](bool mistaken) {
          CUevent former = make_event(), named = make_event();
          CUgraphExec executable = row.build(former, named);
          CHECK(replay(executable));
          CHECK(cuEventDestroy(mistaken ? named : former));
          if (mistaken && row.bare == Ending::hangs) hangs_here_if_bare();
          EXPECT(replay(executable), refused_if(mistaken));
        });
  }
}
