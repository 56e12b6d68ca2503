// The calls for one type of node, each put in terms of the call for any type.
#include <cstring>

#include "api.hpp"
#include "graph.hpp"

namespace fake {
namespace {

// Each older structure is the start of the one in CUgraphNodeParams.
template <class Typed>
CUgraphNodeParams general(CUgraphNodeType type, const Typed* typed) {
  CUgraphNodeParams params{.type = type};
  void* start = type == CU_GRAPH_NODE_TYPE_MEMCPY ? static_cast<void*>(&params.memcpy.copyParams)
                                                  : params.reserved1;
  std::memcpy(start, &required(typed), sizeof(Typed));  // NOLINT(bugprone-sizeof-expression)
  return params;
}

template <class Typed>
void get_typed(CUgraphNode handle, CUgraphNodeType type, Typed* out) {
  CUgraphNodeParams params{};
  api::cuGraphNodeGetParams(handle, &params);
  require(params.type == type);
  const void* start = params.reserved1;
  if (type == CU_GRAPH_NODE_TYPE_MEMCPY) start = &params.memcpy.copyParams;
  std::memcpy(&required(out), start, sizeof(Typed));  // NOLINT(bugprone-sizeof-expression)
}

}  // namespace

// `typed` points at the parameters, which the trailing arguments declare.
#define FAKE_ADD(name, type, typed, ...)                                                  \
  void api::name(CUgraphNode* out, CUgraph graph, const CUgraphNode* nodes, size_t count, \
                 __VA_ARGS__) {                                                           \
    CUgraphNodeParams params = general(CU_GRAPH_NODE_TYPE_##type, typed);                 \
    api::cuGraphAddNode(out, graph, nodes, count, &params);                               \
  }
#define FAKE_SET(name, type, typed, ...)                                  \
  void api::name(CUgraphNode node, __VA_ARGS__) {                         \
    CUgraphNodeParams params = general(CU_GRAPH_NODE_TYPE_##type, typed); \
    api::cuGraphNodeSetParams(node, &params);                             \
  }
#define FAKE_EXEC_SET(name, type, typed, ...)                             \
  void api::name(CUgraphExec exec, CUgraphNode node, __VA_ARGS__) {       \
    CUgraphNodeParams params = general(CU_GRAPH_NODE_TYPE_##type, typed); \
    api::cuGraphExecNodeSetParams(exec, node, &params);                   \
  }
#define FAKE_GET(name, type, Typed)                                 \
  void api::name(CUgraphNode node, std::add_pointer_t<Typed> out) { \
    get_typed(node, CU_GRAPH_NODE_TYPE_##type, out);                \
  }
// The trailing argument is the context that some calls also take.
#define FAKE_NODE(Kind, abi, type, Typed, ...)                                 \
  FAKE_ADD(cuGraphAdd##Kind##Node##abi, type, typed,                           \
           const Typed* typed __VA_OPT__(, ) __VA_ARGS__)                      \
  FAKE_SET(cuGraph##Kind##NodeSetParams##abi, type, typed, const Typed* typed) \
  FAKE_GET(cuGraph##Kind##NodeGetParams##abi, type, Typed)                     \
  FAKE_EXEC_SET(cuGraphExec##Kind##NodeSetParams##abi, type, typed,            \
                const Typed* typed __VA_OPT__(, ) __VA_ARGS__)
#define FAKE_EVENT_NODE(Kind, type)                                  \
  FAKE_ADD(cuGraphAdd##Kind##Node, type, &event, CUevent event)      \
  FAKE_SET(cuGraph##Kind##NodeSetEvent, type, &event, CUevent event) \
  FAKE_GET(cuGraph##Kind##NodeGetEvent, type, CUevent)               \
  FAKE_EXEC_SET(cuGraphExec##Kind##NodeSetEvent, type, &event, CUevent event)

FAKE_NODE(Kernel, , KERNEL, CUDA_KERNEL_NODE_PARAMS_v1)
FAKE_NODE(Kernel, _v2, KERNEL, CUDA_KERNEL_NODE_PARAMS_v2)
FAKE_NODE(Memcpy, , MEMCPY, CUDA_MEMCPY3D, CUcontext)
FAKE_NODE(Memset, , MEMSET, CUDA_MEMSET_NODE_PARAMS, CUcontext)
FAKE_NODE(Host, , HOST, CUDA_HOST_NODE_PARAMS)
FAKE_NODE(BatchMemOp, , BATCH_MEM_OP, CUDA_BATCH_MEM_OP_NODE_PARAMS)
FAKE_EVENT_NODE(EventRecord, EVENT_RECORD)
FAKE_EVENT_NODE(EventWait, WAIT_EVENT)
FAKE_ADD(cuGraphAddChildGraphNode, GRAPH, &child, CUgraph child)
FAKE_EXEC_SET(cuGraphExecChildGraphNodeSetParams, GRAPH, &child, CUgraph child)
FAKE_ADD(cuGraphAddMemFreeNode, MEM_FREE, &address, CUdeviceptr address)
FAKE_GET(cuGraphMemFreeNodeGetParams, MEM_FREE, CUdeviceptr)
FAKE_GET(cuGraphMemAllocNodeGetParams, MEM_ALLOC, CUDA_MEM_ALLOC_NODE_PARAMS)

void api::cuGraphAddMemAllocNode(CUgraphNode* out, CUgraph graph, const CUgraphNode* nodes,
                                 size_t count, CUDA_MEM_ALLOC_NODE_PARAMS* typed) {
  CUgraphNodeParams params = general(CU_GRAPH_NODE_TYPE_MEM_ALLOC, typed);
  api::cuGraphAddNode(out, graph, nodes, count, &params);
  typed->dptr = params.alloc.dptr;
}

void api::cuGraphAddEmptyNode(CUgraphNode* out, CUgraph graph, const CUgraphNode* nodes,
                              size_t count) {
  CUgraphNodeParams params{.type = CU_GRAPH_NODE_TYPE_EMPTY};
  api::cuGraphAddNode(out, graph, nodes, count, &params);
}

}  // namespace fake
