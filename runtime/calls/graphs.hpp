// Graphs and executable graphs. A root graph belongs to nobody and outlives contexts.
#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard::handlers {

CUresult create_graph(Call& call, CUgraph* graph);
CUresult clone_graph(Call& call, CUgraph* clone, CUgraph original);
CUresult destroy_graph(Call& call, CUgraph graph);

CUresult instantiate(Call& call, CUgraphExec* executable, CUgraph graph);
CUresult update_executable(Call& call, CUgraphExec executable, CUgraph graph);
CUresult destroy_executable(Call& call, CUgraphExec executable);

}  // namespace cuguard::handlers
