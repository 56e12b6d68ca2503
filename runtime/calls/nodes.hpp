// Nodes and the graphs that they own. A node or child graph gets a record when the driver first
// hands it to the host, so capturing and cloning cost nothing for each node.
#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard {

// For any call with a parameter that receives nodes.
CUresult track_nodes_handed_out(Call& call, absl::FunctionRef<CUresult()> proceed);
// The driver has named this node without saying whose it is: it is not the dead one we knew.
void revive_node(CUgraphNode node);

namespace handlers {

CUresult add_node(Call& call, CUgraphNode* node, CUgraph graph);
CUresult add_child_node(Call& call, CUgraphNode* node, CUgraph graph);
CUresult set_node_params(Call& call, CUgraphNode node, CUgraphNodeParams* params);
CUresult get_node_params(Call& call, CUgraphNode node, CUgraphNodeParams* params);
CUresult get_child_graph(Call& call, CUgraphNode node, CUgraph* child);
CUresult get_containing_graph(Call& call, CUgraphNode node, CUgraph* graph);
CUresult destroy_node(Call& call, CUgraphNode node);

}  // namespace handlers
}  // namespace cuguard
