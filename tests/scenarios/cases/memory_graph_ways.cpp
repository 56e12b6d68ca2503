// Each way in which an address gets into an executable graph, or leaves it again.
#include "tests/scenarios/harness/scenario.hpp"
#include "tests/scenarios/host/buffers.hpp"

using namespace scenarios;

namespace {

// Parameters for nodes that write 1 at an address. Each call overwrites the last one's, so neither
// the driver nor cuguard may keep the pointer.

CUDA_KERNEL_NODE_PARAMS* kernel_on(CUdeviceptr address) {
  static CUdeviceptr pointer;
  static int count = 1;
  static void* arguments[] = {&pointer, &count};
  static CUDA_KERNEL_NODE_PARAMS parameters{kernel("add_one"), 1, 1, 1, 1, 1, 1, 0, arguments};
  pointer = address;
  return &parameters;
}

CUDA_MEMCPY3D* copy_on(CUdeviceptr address) {
  static CUDA_MEMCPY3D parameters{.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                  .srcDevice = source_of_one(),
                                  .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                  .WidthInBytes = sizeof(int),
                                  .Height = 1,
                                  .Depth = 1};
  parameters.dstDevice = address;
  return &parameters;
}

CUDA_MEMSET_NODE_PARAMS* set_on(CUdeviceptr address) {
  static CUDA_MEMSET_NODE_PARAMS parameters{.value = 1, .elementSize = 4, .width = 1, .height = 1};
  parameters.dst = address;
  return &parameters;
}

CUgraphNodeParams* typed_set_on(CUdeviceptr address) {
  static CUgraphNodeParams parameters{.type = CU_GRAPH_NODE_TYPE_MEMSET};
  parameters.memset = {address, 0, 1, 4, 1, 1, current_context()};
  return &parameters;
}

CUgraphNode add_kernel_on(CUgraph graph, CUdeviceptr address) {
  CUgraphNode node = nullptr;
  CHECK(cuGraphAddKernelNode(&node, graph, nullptr, 0, kernel_on(address)));
  return node;
}

CUgraphNode add_copy_on(CUgraph graph, CUdeviceptr address) {
  CUgraphNode node = nullptr;
  CHECK(cuGraphAddMemcpyNode(&node, graph, nullptr, 0, copy_on(address), current_context()));
  return node;
}

CUgraphNode add_set_on(CUgraph graph, CUdeviceptr address) {
  CUgraphNode node = nullptr;
  CHECK(cuGraphAddMemsetNode(&node, graph, nullptr, 0, set_on(address), current_context()));
  return node;
}

CUresult update_from(CUgraphExec executable, CUgraph graph) {
  CUgraphExecUpdateResultInfo outcome{};
  return cuGraphExecUpdate(executable, graph, &outcome);
}

CUresult write_by_packed_arguments(CUstream stream, CUdeviceptr address) {
  struct {
    CUdeviceptr address;
    int count;
  } packed{address, 1};
  std::size_t size = sizeof address + sizeof(int);
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  return cuLaunchKernel(kernel("add_one"), 1, 1, 1, 1, 1, 1, 0, stream, nullptr, extra);
}

// `build` gets an empty graph. Its executable graph writes at `named` and not at `former`, which
// may be what a node named before an update.
struct WayIn {
  const char* name;
  bool certain;
  const char* label;
  CUgraphExec (*build)(CUgraph graph, CUdeviceptr former, CUdeviceptr named);
};

constexpr WayIn ways_in[] = {
    {"captured/struct-member", false, "captured as argument 1 of add_one_in_struct",
     [](CUgraph, CUdeviceptr, CUdeviceptr named) {
       return into_executable(
           capture_graph([=](CUstream stream) { return write_by_struct(stream, named, 0); }));
     }},
    {"captured/packed-arguments", false, "captured as argument 1 of add_one",
     [](CUgraph, CUdeviceptr, CUdeviceptr named) {
       return into_executable(capture_graph(write_by_packed_arguments, named));
     }},
    {"captured/library-kernel-on-a-fork", false, "captured as argument 1 of add_one",
     [](CUgraph, CUdeviceptr, CUdeviceptr named) {
       CUfunction function = kernel_of(load_kernel_library(), "add_one");
       return into_executable(capture_graph([=](CUstream origin) {
         const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, fork_from(origin)};
         CHECK(cuLaunchKernelEx(&config, function, kernel_on(named)->kernelParams, nullptr));
         wait_for(origin, config.hStream);
         return CUDA_SUCCESS;
       }));
     }},
    {"captured/conditional-body", true, "captured as *",
     [](CUgraph graph, CUdeviceptr, CUdeviceptr named) {
       CUstream stream = begin_capture_into(add_conditional(graph).graph);
       CHECK(write_by_set(stream, named));
       end_capture(stream);
       return into_executable(graph);
     }},
    {"added/kernel", false, "added as argument 1 of add_one",
     [](CUgraph graph, CUdeviceptr former, CUdeviceptr named) {
       CHECK(cuGraphDestroyNode(add_kernel_on(graph, former)));
       CUgraphNode node = add_kernel_on(graph, named);
       CUgraphExec executable = nullptr;
       CUDA_GRAPH_INSTANTIATE_PARAMS parameters{};
       CHECK(cuGraphInstantiateWithParams(&executable, graph, &parameters));
       CHECK(cuGraphKernelNodeSetParams(node, kernel_on(former)));  // too late to count
       return executable;
     }},
    {"added/moved-child", true, "added as *",
     [](CUgraph graph, CUdeviceptr, CUdeviceptr named) {
       CUgraph child = make_graph();
       CUgraphNode node = nullptr;
       CHECK(cuGraphAddNode(&node, child, nullptr, nullptr, 0, typed_set_on(named)));
       add_child(graph, child, CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE);
       return into_executable(graph);
     }},
    {"added/child-of-a-clone", true, "added as *",
     [](CUgraph graph, CUdeviceptr former, CUdeviceptr named) {
       CUgraph child = make_graph(), clone = nullptr;
       CUgraphNode original = add_copy_on(child, named);
       add_child(graph, child);
       CHECK(cuGraphMemcpyNodeSetParams(original, copy_on(former)));  // the parent has a copy
       CHECK(cuGraphClone(&clone, graph));
       CHECK(cuGraphDestroy(graph));
       return into_executable(clone);
     }},
    {"changed/nodes-of-a-clone", true, "set as *",
     [](CUgraph graph, CUdeviceptr former, CUdeviceptr named) {
       CUgraphNode nodes[] = {add_kernel_on(graph, former), add_copy_on(graph, former),
                              add_set_on(graph, former), add_set_on(graph, former)};
       CUgraph clone = nullptr;
       CHECK(cuGraphClone(&clone, graph));
       for (CUgraphNode& node : nodes) CHECK(cuGraphNodeFindInClone(&node, node, clone));
       CHECK(cuGraphKernelNodeSetParams(nodes[0], kernel_on(named)));
       CHECK(cuGraphMemcpyNodeSetParams(nodes[1], copy_on(named)));
       CHECK(cuGraphMemsetNodeSetParams(nodes[2], set_on(named)));
       CHECK(cuGraphNodeSetParams(nodes[3], typed_set_on(named)));
       return into_executable(clone);
     }},
    {"updated/whole-graph", false, "captured as argument 1 of add_one",
     [](CUgraph, CUdeviceptr former, CUdeviceptr named) {
       CUgraphExec executable = into_executable(capture_graph(write_by_kernel, former));
       CUgraph newer = capture_graph(write_by_kernel, named);
       CHECK(update_from(executable, newer));
       CHECK(cuGraphDestroy(newer));
       EXPECT(update_from(executable, capture_graph(write_by_set, former)),
              CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
       return executable;
     }},
    {"updated/then-a-branch-is-disabled", true, "added as *",
     [](CUgraph graph, CUdeviceptr former, CUdeviceptr named) {
       CUgraphNode first = add_set_on(graph, named);
       add_set_on(graph, former);
       CUgraphExec executable = instantiate(graph);
       CUgraph newer = make_graph();
       add_set_on(newer, former);
       add_set_on(newer, named);
       CHECK(update_from(executable, newer));
       CHECK(cuGraphNodeSetEnabled(executable, first, 0));
       return executable;
     }},
    {"updated/kernel", false, "set as argument 1 of add_one",
     [](CUgraph graph, CUdeviceptr former, CUdeviceptr named) {
       CUgraphNode node = add_kernel_on(graph, former);
       CUgraphExec executable = instantiate(graph);
       CHECK(cuGraphExecKernelNodeSetParams(executable, node, kernel_on(named)));
       return executable;
     }},
    {"updated/copy", true, "set as *",
     [](CUgraph graph, CUdeviceptr former, CUdeviceptr named) {
       CUgraphNode node = add_copy_on(graph, former);
       CUgraphExec executable = instantiate(graph);
       CHECK(cuGraphExecMemcpyNodeSetParams(executable, node, copy_on(named), current_context()));
       return executable;
     }},
    {"updated/set", true, "set as *",
     [](CUgraph graph, CUdeviceptr former, CUdeviceptr named) {
       CUgraphNode node = add_set_on(graph, former);
       CUgraphExec executable = instantiate(graph);
       CHECK(cuGraphExecMemsetNodeSetParams(executable, node, set_on(named), current_context()));
       return executable;
     }},
    {"updated/captured-node-of-any-type", true, "set as *",
     [](CUgraph, CUdeviceptr former, CUdeviceptr named) {
       CUgraph graph = capture_graph(write_by_set, former);
       CUgraphNode node = nullptr;
       std::size_t count = 1;
       CHECK(cuGraphGetNodes(graph, &node, &count));
       CUgraphExec executable = instantiate(graph);
       CHECK(cuGraphExecNodeSetParams(executable, node, typed_set_on(named)));
       return executable;
     }},
    {"updated/child", false, "captured as argument 1 of add_one",
     [](CUgraph graph, CUdeviceptr former, CUdeviceptr named) {
       CUgraph child = capture_graph(write_by_kernel, former);
       CUgraphNode node = nullptr;
       CHECK(cuGraphAddChildGraphNode(&node, graph, nullptr, 0, child));
       CUgraphExec executable = instantiate(graph);
       child = capture_graph(write_by_kernel, named);
       CHECK(cuGraphExecChildGraphNodeSetParams(executable, node, child));
       return executable;
     }},
};

}  // namespace

SCENARIOS {
  // The nodes point into the middle of their blocks. The twin frees the block that is not named.
  for (const WayIn& way : ways_in) {
    Scenario scenario(std::string("memory/graph/") + way.name);
    if (scenario.name.ends_with("moved-child")) scenario.needs(cuda_13);
    scenario.bare(Ending::fails, "is_untouched")
        .reports({"graph-uses-freed",
                  {"launched", "1 KiB", "freed"},
                  {"launched", "freed", way.label},
                  way.certain ? "error" : "warning"})
        .runs_with_twin([&way](bool mistaken) {
          constexpr std::size_t offset = 256;
          const Buffer former, named;
          write_int(named.address + offset, 0);
          CUgraphExec executable =
              way.build(make_graph(), former.address + offset, named.address + offset);
          CHECK(replay(executable));
          REQUIRE(read_int(named.address + offset) != 0);

          CHECK((mistaken ? named : former).release());
          const CUdeviceptr newcomer = Buffer().address + offset;
          write_int(newcomer, 0);
          const CUresult launched = replay(executable);
          REQUIRE(is_untouched(newcomer));
          EXPECT(launched, refused_if(mistaken && way.certain));
        });
  }

  const Report refused{
      "graph-uses-freed", {"launched"}, {"launched", "freed", "added as *"}, "error"};

  // An update of the whole graph leaves a disabled node disabled.
  Scenario("memory/graph/disabled-node-is-enabled")
      .bare(Ending::fails, "is_untouched")
      .reports(refused)
      .runs_with_twin([](bool mistaken) {
        const Buffer buffer;
        CUgraph graph = make_graph();
        CUgraphNode node = add_set_on(graph, buffer.address);
        CUgraphExec executable = instantiate(graph);
        CHECK(cuGraphNodeSetEnabled(executable, node, 0));
        CHECK(update_from(executable, graph));
        CHECK(buffer.release());
        const Buffer newcomer;
        CHECK(replay(executable));
        CHECK(cuGraphNodeSetEnabled(executable, node, mistaken));
        const CUresult launched = replay(executable);
        REQUIRE(is_untouched(newcomer.address));
        EXPECT(launched, refused_if(mistaken));
      });

  // The instantiation goes ahead, since the node may yet be updated, as the twin's is.
  Scenario("memory/graph/before-instantiation/pool")
      .bare(Ending::fails, "is_untouched")
      .reports(refused)
      .runs_with_twin([](bool mistaken) {
        const Buffer buffer(Memory::pool), replacement(Memory::pool);
        CUgraph graph = make_graph();
        CUgraphNode node = add_copy_on(graph, buffer.address);
        CHECK(buffer.release());
        const Buffer newcomer(Memory::pool);
        CUgraphExec executable = instantiate(graph);
        if (!mistaken) {
          CHECK(cuGraphExecMemcpyNodeSetParams(executable, node, copy_on(replacement.address),
                                               current_context()));
        }
        const CUresult launched = replay(executable);
        REQUIRE(is_untouched(newcomer.address));
        EXPECT(launched, refused_if(mistaken));
      });
}
