// Each type of node, in a graph of its own: added, read, set, and set again in an executable graph.
#include "tests/stress/program.hpp"

// The form of CUDA 11, which cuda.h no longer declares.
extern "C" CUresult cuGraphInstantiate_v2(CUgraphExec*, CUgraph, CUgraphNode*, char*, size_t);

namespace stress {
namespace {

struct Sample {
  Program& p;
  CUgraph graph{};
  CUgraphNode node{};
  CUgraphExec exec{};

  void instantiate() { OK(cuGraphInstantiate_v2(&exec, graph, nullptr, nullptr, 0)); }
};

void kernel_node(Program& p, Sample& s) {
  CUDA_KERNEL_NODE_PARAMS kernel = kernel_parameters(p);
  unsigned enabled = p.below(2), found;
  OK(cuGraphAddKernelNode(&s.node, s.graph, nullptr, 0, &kernel));
  OK(cuGraphKernelNodeGetParams(s.node, &kernel));
  s.instantiate();
  OK(cuGraphNodeSetEnabled(s.exec, s.node, enabled));
  OK(cuGraphNodeGetEnabled(s.exec, s.node, &found));
  require(found == enabled, "a node stays switched");
}

void copy_node(Program& p, Sample& s) {
  const CUDA_MEMCPY3D copy = copy_parameters(p);
  CUDA_MEMCPY3D found;
  OK(cuGraphAddMemcpyNode(&s.node, s.graph, nullptr, 0, &copy, p.context));
  OK(cuGraphMemcpyNodeGetParams(s.node, &found));
  OK(cuGraphMemcpyNodeSetParams(s.node, &copy));
  s.instantiate();
  OK(cuGraphExecMemcpyNodeSetParams(s.exec, s.node, &copy, p.context));
}

void set_node(Program& p, Sample& s) {
  const CUDA_MEMSET_NODE_PARAMS set{p.memory, 0, 3, 4, 8, 1};
  CUDA_MEMSET_NODE_PARAMS found;
  OK(cuGraphAddMemsetNode(&s.node, s.graph, nullptr, 0, &set, p.context));
  OK(cuGraphMemsetNodeGetParams(s.node, &found));
  OK(cuGraphMemsetNodeSetParams(s.node, &set));
  s.instantiate();
  OK(cuGraphExecMemsetNodeSetParams(s.exec, s.node, &set, p.context));
}

void host_node(Program& p, Sample& s) {
  CUgraphNodeParams parameters{CU_GRAPH_NODE_TYPE_HOST};
  parameters.host.fn = count_host_call;
  parameters.host.userData = &p;
  OK(cuGraphAddNode(&s.node, s.graph, nullptr, nullptr, 0, &parameters));
  OK(cuGraphNodeSetParams(s.node, &parameters));
  s.instantiate();
  OK(cuGraphExecNodeSetParams(s.exec, s.node, &parameters));
}

void record_node(Program& p, Sample& s) {
  CUevent event = some_event(p), found;
  OK(cuGraphAddEventRecordNode(&s.node, s.graph, nullptr, 0, event));
  OK(cuGraphEventRecordNodeGetEvent(s.node, &found));
  OK(cuGraphEventRecordNodeSetEvent(s.node, found));
  s.instantiate();
  OK(cuGraphExecEventRecordNodeSetEvent(s.exec, s.node, event));
}

void wait_node(Program& p, Sample& s) {
  CUevent event = some_event(p), found;
  OK(cuGraphAddEventWaitNode(&s.node, s.graph, nullptr, 0, event));
  OK(cuGraphEventWaitNodeGetEvent(s.node, &found));
  OK(cuGraphEventWaitNodeSetEvent(s.node, found));
  s.instantiate();
  OK(cuGraphExecEventWaitNodeSetEvent(s.exec, s.node, event));
}

void write_node(Program& p, Sample& s) {
  CUstreamBatchMemOpParams write = write_operation(p);
  const CUDA_BATCH_MEM_OP_NODE_PARAMS batch{p.context, 1, &write};
  CUDA_BATCH_MEM_OP_NODE_PARAMS found;
  OK(cuGraphAddBatchMemOpNode(&s.node, s.graph, nullptr, 0, &batch));
  OK(cuGraphBatchMemOpNodeGetParams(s.node, &found));
  OK(cuGraphBatchMemOpNodeSetParams(s.node, &batch));
  s.instantiate();
  OK(cuGraphExecBatchMemOpNodeSetParams(s.exec, s.node, &batch));
}

void child_node(Program& p, Sample& s) {
  const CUDA_KERNEL_NODE_PARAMS kernel = kernel_parameters(p);
  CUgraph child;
  OK(cuGraphCreate(&child, 0));
  OK(cuGraphAddKernelNode(&s.node, child, nullptr, 0, &kernel));
  OK(cuGraphAddChildGraphNode(&s.node, s.graph, nullptr, 0, child));
  s.instantiate();
  OK(cuGraphExecChildGraphNodeSetParams(s.exec, s.node, child));
  OK(cuGraphDestroy(child));
}

void allocation_nodes(Program& p, Sample& s) {
  CUDA_MEM_ALLOC_NODE_PARAMS allocation{.poolProps = pool_properties(), .bytesize = 64};
  CUgraphNode freeing;
  CUdeviceptr freed;
  OK(cuGraphAddMemAllocNode(&s.node, s.graph, nullptr, 0, &allocation));
  OK(cuGraphMemAllocNodeGetParams(s.node, &allocation));
  OK(cuGraphAddMemFreeNode(&freeing, s.graph, &s.node, 1, allocation.dptr));
  OK(cuGraphMemFreeNodeGetParams(freeing, &freed));
  require(freed == allocation.dptr, "a free node keeps its address");
  s.instantiate();
}

template <auto... types>
void run_sample(Program& p) {
  Sample s{p};
  OK(cuGraphCreate(&s.graph, 0));
  p.one_of({[&] { types(p, s); }...});
  cuuint64_t flags;
  CUstream stream = some_stream(p);
  OK(cuGraphExecGetFlags(s.exec, &flags));
  OK(cuGraphLaunch(s.exec, stream));
  OK(cuStreamSynchronize(stream));  // a later step may destroy the node's event
  OK(cuGraphExecDestroy(s.exec));
  OK(cuGraphDestroy(s.graph));
}

}  // namespace

std::span<const Step> node_steps() {
  static constexpr Step steps[] = {
      {run_sample<kernel_node, copy_node, set_node, host_node, record_node, wait_node, write_node,
                  child_node>,
       2},
      {seldom<run_sample<allocation_nodes>>, 1, Company::none},
  };
  return steps;
}

}  // namespace stress
