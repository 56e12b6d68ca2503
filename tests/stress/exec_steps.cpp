// Executable graphs.
#include <algorithm>

#include "tests/stress/program.hpp"

namespace stress {
namespace {

void instantiate(Program& p) {
  Root& root = some_root(p);
  // The driver allows one executable graph at a time for a graph with a conditional node.
  if (root.conditional && root.instantiated) return;
  Exec exec{nullptr, root.id, root.edits, count_nodes(p, root.handle)};
  CUDA_GRAPH_INSTANTIATE_PARAMS parameters{};
  p.one_in(2) ? OK(cuGraphInstantiateWithParams(&exec.handle, root.handle, &parameters))
              : OK(cuGraphInstantiateWithFlags(&exec.handle, root.handle, 0));
  root.instantiated = p.instantiated = true;
  p.execs.push_back(exec);
}

void launch(Program& p) {
  if (p.execs.empty()) return;
  CUgraphExec exec = p.pick(p.execs).handle;
  CUstream stream = some_stream(p);
  if (p.one_in(4)) OK(cuGraphUpload(exec, stream));
  OK(cuGraphLaunch(exec, stream));
}

void update(Program& p) {
  if (p.execs.empty()) return;
  const Exec& exec = p.pick(p.execs);
  const auto root = std::ranges::find(p.roots, exec.root_id, &Root::id);
  if (root == p.roots.end() || root->conditional) return;
  CUgraphExecUpdateResultInfo outcome;
  if (root->edits == exec.root_edits) {
    const CUDA_KERNEL_NODE_PARAMS kernel = kernel_parameters(p);
    const CUDA_HOST_NODE_PARAMS host{count_host_call, &p};
    for (const Node& node : root->nodes) {
      if (node.type == CU_GRAPH_NODE_TYPE_KERNEL) {
        OK(cuGraphExecKernelNodeSetParams(exec.handle, node.handle, &kernel));
      } else if (node.type == CU_GRAPH_NODE_TYPE_HOST) {
        OK(cuGraphExecHostNodeSetParams(exec.handle, node.handle, &host));
      }
    }
    OK(cuGraphExecUpdate(exec.handle, root->handle, &outcome));
  } else if (count_nodes(p, root->handle) != exec.root_nodes) {
    EXPECT(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE,
           cuGraphExecUpdate(exec.handle, root->handle, &outcome));
  }
}

void destroy(Program& p) {
  if (p.execs.empty()) return;
  const Exec exec = p.take(p.execs);
  OK(cuGraphExecDestroy(exec.handle));
}

}  // namespace

std::span<const Step> exec_steps() {
  static constexpr Step steps[] = {{instantiate, 4}, {launch, 6}, {update, 4}, {destroy, 2}};
  return steps;
}

}  // namespace stress
