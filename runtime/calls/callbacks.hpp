// Host functions, stream callbacks and host nodes go to the driver behind the gate's stand-ins.
#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard::handlers {

CUresult launch_host_function(Call& call, CUstream stream, CUhostFn& function, void*& data);
CUresult add_stream_callback(Call& call, CUstream stream, CUstreamCallback& callback, void*& data);

// For any call whose parameters may describe a host node.
CUresult pass_host_node(Call& call);
CUresult get_host_node_params(Call& call, CUgraphNode node, CUDA_HOST_NODE_PARAMS* params);

}  // namespace cuguard::handlers
