#include "runtime/calls/callbacks.hpp"

#include <absl/cleanup/cleanup.h>

#include "runtime/gate/gate.hpp"
#include "runtime/managed/host_functions.hpp"

namespace cuguard::handlers {
namespace {

// The host's parameters may be read-only or shared, so the driver gets a copy.
template <class Params>
CUresult forward_copy(Call& call, Role role, Params copy) {
  auto& argument = call.argument<Params*>(call.index_of(role));
  const absl::Cleanup restore = [&argument, original = argument] { argument = original; };
  argument = &copy;
  return call.forward();
}

}  // namespace

CUresult launch_host_function(Call& call, CUstream, CUhostFn& function, void*& data) {
  if (function == nullptr) return call.forward();
  function = gate::guard_host_function(function);
  return managed::enqueue_host_function(call, function, data);
}

CUresult add_stream_callback(Call& call, CUstream, CUstreamCallback& callback, void*& data) {
  if (callback == nullptr) return call.forward();
  callback = gate::guard_stream_callback(callback);
  return managed::enqueue_host_function(call, callback, data);
}

CUresult pass_host_node(Call& call) {
  const auto* host = call.first<const CUDA_HOST_NODE_PARAMS*>(Role::host_node_params);
  if (host != nullptr && host->fn != nullptr) {
    const CUDA_HOST_NODE_PARAMS guarded{gate::guard_host_function(host->fn), host->userData};
    return forward_copy(call, Role::host_node_params, guarded);
  }
  const auto* any = call.first<const CUgraphNodeParams*>(Role::node_params);
  if (any != nullptr && any->type == CU_GRAPH_NODE_TYPE_HOST && any->host.fn != nullptr) {
    CUgraphNodeParams guarded = *any;
    guarded.host.fn = gate::guard_host_function(any->host.fn);
    return forward_copy(call, Role::node_params, guarded);
  }
  return call.forward();
}

CUresult get_host_node_params(Call& call, CUgraphNode, CUDA_HOST_NODE_PARAMS* params) {
  const CUresult result = call.forward();
  if (result == CUDA_SUCCESS) params->fn = gate::unguard_host_function(params->fn);
  return result;
}

}  // namespace cuguard::handlers
