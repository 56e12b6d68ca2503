#include "runtime/calls/callbacks.hpp"

#include <absl/cleanup/cleanup.h>
#include <fmt/core.h>
#include <memory>

#include "runtime/calls/dead_handles.hpp"
#include "runtime/calls/patience.hpp"
#include "runtime/capture/watch.hpp"
#include "runtime/driver.hpp"
#include "runtime/gate/gate.hpp"
#include "runtime/managed/host_functions.hpp"

namespace cuguard {
namespace {

template <class Function>
struct Queued {
  Function function;
  void* data;
  StreamKey stream;
  managed::HostFunction in_model;
};

template <class Function, class... Arguments>
void run_queued(void* data, Arguments... arguments) {
  const std::unique_ptr<Queued<Function>> queued(static_cast<Queued<Function>*>(data));
  gate::blocked_stream = queued->stream;
  queued->in_model.start();
  const absl::Cleanup finish = [&] {
    gate::blocked_stream = 0;
    queued->in_model.finish(true);
  };
  queued->function(arguments..., queued->data);
}

template <class Function>
CUresult enqueue(Call& call, Function& function, void*& data, Function trampoline) {
  // A captured function may run any number of times, so it can have no record of its own.
  if (capture::is_capturing(call.stream())) return call.forward();
  data = new Queued<Function>{function, data, key_of(call.stream()), managed::HostFunction(call)};
  function = trampoline;
  const CUresult result = call.forward();
  if (result != CUDA_SUCCESS) {
    std::unique_ptr<Queued<Function>>(static_cast<Queued<Function>*>(data))->in_model.finish(false);
  }
  return result;
}

// Why a callback's wait for a stream or event must be refused, or nothing once the work is done.
std::optional<std::string> obstacle_to_wait(const Call& call) {
  const bool is_stream = call.entry.effect == Effect::sync_stream;
  if (!is_stream && call.entry.effect != Effect::sync_event) return std::nullopt;
  if (is_stream && key_of(call.stream()) == gate::blocked_stream)
    return "it waits for its own stream";
  const auto query = [&] {
    return is_stream ? DRIVER(cuStreamQuery)(call.stream())
                     : DRIVER(cuEventQuery)(call.first<CUevent>(Role::event));
  };
  for (BoundedWait patience(false); query() == CUDA_ERROR_NOT_READY; patience.pause()) {
    if (std::optional<std::string> obstacle = patience.obstacle()) return obstacle;
  }
  return std::nullopt;
}

// The host's parameters may be read-only or shared, so the driver gets a copy.
template <class Params>
CUresult forward_copy(Call& call, Role role, Params copy) {
  auto& argument = call.argument<Params*>(call.index_of(role));
  const absl::Cleanup restore = [&argument, original = argument] { argument = original; };
  argument = &copy;
  return call.forward();
}

}  // namespace

std::optional<CUresult> check_call_from_callback(const Call& call) {
  const std::optional<std::string> obstacle = protecting() ? obstacle_to_wait(call) : std::nullopt;
  if (!obstacle) {
    gate::report_driver_call(call.entry.name);
    return std::nullopt;
  }
  report({Check::callback_calls_cuda,
          fmt::format("{} called from a callback would deadlock: {}", call.entry.name, *obstacle),
          "call refused with CUDA_ERROR_NOT_PERMITTED",
          {{"called", CallSite::now()}}});
  return CUDA_ERROR_NOT_PERMITTED;
}

namespace handlers {

CUresult launch_host_function(Call& call, CUstream, CUhostFn& function, void*& data) {
  if (function == nullptr) return call.forward();
  function = gate::guard_host_function(function);
  return enqueue<CUhostFn>(call, function, data, run_queued<CUhostFn>);
}

CUresult add_stream_callback(Call& call, CUstream, CUstreamCallback& callback, void*& data) {
  if (callback == nullptr) return call.forward();
  callback = gate::guard_stream_callback(callback);
  return enqueue<CUstreamCallback>(call, callback, data,
                                   [](CUstream stream, CUresult status, void* queued) {
                                     run_queued<CUstreamCallback>(queued, stream, status);
                                   });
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

}  // namespace handlers
}  // namespace cuguard
