// Host functions, stream callbacks and host nodes go to the driver behind the gate's trampolines.
#pragma once

#include <optional>

#include "runtime/calls/call.hpp"

namespace cuguard {

// Reports a driver call made from a callback. A wait that would never end is refused.
std::optional<CUresult> check_call_from_callback(const Call& call);

namespace handlers {

CUresult launch_host_function(Call& call, CUstream stream, CUhostFn& function, void*& data);
CUresult add_stream_callback(Call& call, CUstream stream, CUstreamCallback& callback, void*& data);

// For any call whose parameters may describe a host node.
CUresult pass_host_node(Call& call);
CUresult get_host_node_params(Call& call, CUgraphNode node, CUDA_HOST_NODE_PARAMS* params);

}  // namespace handlers
}  // namespace cuguard
