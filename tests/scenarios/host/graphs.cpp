#include <deque>
#include <mutex>

#include "tests/scenarios/host/host.hpp"
#include "tests/scenarios/os/os.hpp"

namespace scenarios {
namespace {

constexpr int destructor_grace_ms = 20;

void CUDA_CB count_run(void* data) {
  auto* token = static_cast<Token*>(data);
  token->thread = os::thread_id();
  ++token->runs;
}

}  // namespace

CUgraph make_graph() {
  CUgraph graph = nullptr;
  CHECK(cuGraphCreate(&graph, 0));
  return graph;
}

CUgraphNode add_empty_node(CUgraph graph) {
  CUgraphNode node = nullptr;
  CHECK(cuGraphAddEmptyNode(&node, graph, nullptr, 0));
  return node;
}

CUgraphExec instantiate(CUgraph graph) {
  CUgraphExec executable = nullptr;
  CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0));
  return executable;
}

void run_graph(CUgraph graph) {
  CUgraphExec executable = instantiate(graph);
  CUstream stream = make_stream();
  CHECK(cuGraphLaunch(executable, stream));
  CHECK(cuStreamSynchronize(stream));
  CHECK(cuStreamDestroy(stream));
  CHECK(cuGraphExecDestroy(executable));
}

CUgraphNodeParams child_parameters(CUgraph child, CUgraphChildGraphNodeOwnership ownership) {
  CUgraphNodeParams parameters{};
  parameters.type = CU_GRAPH_NODE_TYPE_GRAPH;
  parameters.graph.graph = child;
  parameters.graph.ownership = ownership;
  return parameters;
}

Nested add_child(CUgraph parent, CUgraph child, CUgraphChildGraphNodeOwnership ownership) {
  CUgraphNodeParams parameters = child_parameters(child, ownership);
  Nested nested{};
  CHECK(cuGraphAddNode(&nested.node, parent, nullptr, nullptr, 0, &parameters));
  CHECK(cuGraphChildGraphNodeGetGraph(nested.node, &nested.graph));
  return nested;
}

Nested add_conditional(CUgraph parent) {
  CUgraphNodeParams parameters{};
  parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  parameters.conditional.type = CU_GRAPH_COND_TYPE_IF;
  parameters.conditional.size = 1;
  parameters.conditional.ctx = current_context();
  CHECK(cuGraphConditionalHandleCreate(&parameters.conditional.handle, parent, current_context(), 1,
                                       CU_GRAPH_COND_ASSIGN_DEFAULT));
  CUgraphNode node = nullptr;
  CHECK(cuGraphAddNode(&node, parent, nullptr, nullptr, 0, &parameters));
  return {node, parameters.conditional.phGraph_out[0]};
}

CUstream begin_capture(CUstreamCaptureMode mode) {
  CUstream stream = make_stream();
  CHECK(cuStreamBeginCapture(stream, mode));
  return stream;
}

CUstream begin_capture_into(CUgraph graph) {
  CUstream stream = make_stream();
  CHECK(cuStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0,
                                    CU_STREAM_CAPTURE_MODE_GLOBAL));
  return stream;
}

CUstream fork_from(CUstream origin) {
  CUstream fork = make_stream();
  wait_for(fork, origin);
  CHECK(do_nothing(fork));
  return fork;
}

CUgraph captured_graph(CUstream stream) {
  CUstreamCaptureStatus status{};
  CUgraph graph = nullptr;
  CHECK(cuStreamGetCaptureInfo(stream, &status, nullptr, &graph, nullptr, nullptr, nullptr));
  REQUIRE(status == CU_STREAM_CAPTURE_STATUS_ACTIVE);
  return graph;
}

CUgraph end_capture(CUstream origin) {
  CUgraph graph = nullptr;
  CHECK(cuStreamEndCapture(origin, &graph));
  return graph;
}

CUresult end_failed_capture(CUstream origin) {
  CUgraph graph = nullptr;
  const CUresult result = cuStreamEndCapture(origin, &graph);
  REQUIRE(result != CUDA_SUCCESS && graph == nullptr);
  return result;
}

CUstreamCaptureMode thread_capture_mode() {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  CHECK(cuThreadExchangeStreamCaptureMode(&mode));
  const CUstreamCaptureMode found = mode;
  CHECK(cuThreadExchangeStreamCaptureMode(&mode));
  return found;
}

bool Token::is_alive() const {
  pause_ms(destructor_grace_ms);
  return runs == 0;
}

bool Token::ended_once() const {
  eventually([this] { return runs > 0; });
  pause_ms(destructor_grace_ms);
  return runs == 1;
}

Token& make_token(unsigned references) {
  // Never freed, since a destructor may run at any time, but within a leak checker's reach.
  static auto& tokens = *new std::deque<Token>;
  static std::mutex mutex;
  std::unique_lock lock(mutex);
  Token* token = &tokens.emplace_back();
  lock.unlock();
  CHECK(cuUserObjectCreate(&token->object, token, count_run, references,
                           CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  return *token;
}

Token& give_token(CUgraph graph) {
  Token& token = make_token();
  CHECK(cuGraphRetainUserObject(graph, token.object, 1, CU_GRAPH_USER_OBJECT_MOVE));
  return token;
}

}  // namespace scenarios
