#include "runtime/checks/callbacks/callbacks.hpp"

#include <absl/cleanup/cleanup.h>
#include <fmt/core.h>

#include "runtime/checks/callbacks/findings.hpp"
#include "runtime/checks/callbacks/shutdown.hpp"
#include "runtime/driver/one_shot_callback.hpp"
#include "runtime/driver/own_calls.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/bounded_wait.hpp"
#include "runtime/state/captures.hpp"

namespace cuguard::callbacks {
namespace {

// Why a callback's wait for a stream or event must be refused, or nothing once the work is done.
std::optional<std::string> obstacle_to_wait(const Call& call) {
  const bool is_stream = call.entry.effect == Effect::sync_stream;
  if (!is_stream && call.entry.effect != Effect::sync_event) return std::nullopt;
  if (is_stream && key_of(call.stream()) == blocked_stream) return "it waits for its own stream";
  const auto query = [&] {
    return is_stream ? DRIVER(cuStreamQuery)(call.stream())
                     : DRIVER(cuEventQuery)(call.first<CUevent>(Role::event));
  };
  for (BoundedWait wait(false); query() == CUDA_ERROR_NOT_READY; wait.pause()) {
    if (std::optional<std::string> obstacle = wait.obstacle()) return obstacle;
  }
  return std::nullopt;
}

std::optional<CUresult> check_call_from_callback(Call& call) {
  const std::optional<std::string> obstacle =
      takes_precautions() ? obstacle_to_wait(call) : std::nullopt;
  if (!obstacle) {
    report_driver_call(call.entry.name);
    return std::nullopt;
  }
  report({Check::callback_calls_cuda,
          fmt::format("{} called from a callback would deadlock: {}", call.entry.name, *obstacle),
          "call refused with CUDA_ERROR_NOT_PERMITTED",
          {{"called", CallSite::now()}}});
  return CUDA_ERROR_NOT_PERMITTED;
}

template <class Function>
CUresult guard_queued(Call& call, CUstream, Function& function, void*& data) {
  if (function == nullptr) return call.proceed();
  function = guard(function);
  // A captured function may run any number of times, in any stream.
  if (is_capturing(call.stream())) return call.proceed();
  const auto bracket = [stream = key_of(call.stream())](auto run) {
    blocked_stream = stream;
    const absl::Cleanup finish = [] {
      blocked_stream = 0;
      --pending_host_functions;
    };
    run();
  };
  return proceed_with(call, wrap_one_shot(function, data, bracket));
}

// What the driver holds in place of a user object's data.
struct Destructor {
  CUhostFn function;
  void* data;
  const Callee* callee;
  CallSite created;
  CUuserObject object = nullptr;
};

void run_destructor(void* data) {
  const std::unique_ptr<Destructor> destructor(static_cast<Destructor*>(data));
  const auto run = [&] { destructor->function(destructor->data); };
  if (thread_holds_lock()) return run();
  user_object_ending.announce(destructor->object, data);
  const Call::HostCode host_code;
  pass_through_gate({"destructor", destructor->callee, "created", &destructor->created}, run);
}

CUresult guard_destructor(Call& call, CUuserObject* object, void*& data, CUhostFn& function) {
  if (function == nullptr) return call.proceed();
  const Callee* callee = callee_for(reinterpret_cast<const void*>(function));
  auto* destructor = new Destructor{function, data, callee, call.site()};
  data = destructor;
  function = run_destructor;
  const CUresult result = proceed_with(call, destructor);
  if (result == CUDA_SUCCESS) destructor->object = *object;
  return result;
}

// The host's parameters may be read-only or shared, so the driver gets a copy.
template <class Params>
CUresult proceed_with_copy(Call& call, Role role, Params copy) {
  auto& argument = call.argument<Params*>(call.index_of(role));
  const absl::Cleanup restore = [&argument, original = argument] { argument = original; };
  argument = &copy;
  return call.proceed();
}

CUresult guard_host_node(Call& call) {
  const auto* host = call.first<const CUDA_HOST_NODE_PARAMS*>(Role::host_node_params);
  if (host != nullptr && host->fn != nullptr) {
    const CUDA_HOST_NODE_PARAMS guarded{guard(host->fn), host->userData};
    return proceed_with_copy(call, Role::host_node_params, guarded);
  }
  const auto* any = call.first<const CUgraphNodeParams*>(Role::node_params);
  if (any != nullptr && any->type == CU_GRAPH_NODE_TYPE_HOST && any->host.fn != nullptr) {
    CUgraphNodeParams guarded = *any;
    guarded.host.fn = guard(any->host.fn);
    return proceed_with_copy(call, Role::node_params, guarded);
  }
  return call.proceed();
}

// These three show the host its own host functions, where the driver holds their trampolines.
void unguard_host_node(Call&, CUgraphNode, CUDA_HOST_NODE_PARAMS* params) {
  params->fn = unguard(params->fn);
}

void unguard_any_node(Call&, CUgraphNode, CUgraphNodeParams* params) {
  if (params->type == CU_GRAPH_NODE_TYPE_HOST) params->host.fn = unguard(params->host.fn);
}

CUresult unguard_recaptured_nodes(Call& call, CUstream, CUstreamCaptureMode, CUgraph,
                                  CUgraphRecaptureCallback& callback, void*& data) {
  if (callback == nullptr) return call.proceed();
  using HostCallback = std::pair<CUgraphRecaptureCallback, void*>;
  // On an exception it is leaked, since the driver may hold it by then.
  auto* host = new HostCallback(callback, data);
  data = host;
  callback = [](void* relayed, CUgraphNode node, const CUgraphNodeParams* original,
                const CUgraphNodeParams* recaptured, CUgraphRecaptureStatus status) {
    std::array<CUgraphNodeParams, 2> copies;
    const auto shown = [](const CUgraphNodeParams* params, CUgraphNodeParams& copy) {
      if (params == nullptr || params->type != CU_GRAPH_NODE_TYPE_HOST) return params;
      copy = *params;
      copy.host.fn = unguard(copy.host.fn);
      return static_cast<const CUgraphNodeParams*>(&copy);
    };
    const auto [function, own_data] = *static_cast<const HostCallback*>(relayed);
    return function(own_data, node, shown(original, copies[0]), shown(recaptured, copies[1]),
                    status);
  };
  const CUresult result = call.proceed();
  const Locked<Captures> captures;
  decltype(Capture::callback_data) owned(
      host, [](void* held) { delete static_cast<HostCallback*>(held); });
  Capture* capture = captures->member(key_of(call.stream())).first;
  if (result == CUDA_SUCCESS && capture != nullptr) capture->callback_data = std::move(owned);
  return result;
}

}  // namespace

void validate(const Steps& steps) {
  steps.when(slow_path::inside_callback)
      .before<check_call_from_callback>(
          [](const EntryPoint& entry) { return entry.effect != Effect::current_context; });
}

void attend(const Steps& steps) {
  steps.when(slow_path::has_callbacks).around<wait_under_watchdog>([](const EntryPoint& entry) {
    return blocks(entry.effect);
  });
  steps.around<guard_queued<CUhostFn>, cuLaunchHostFunc, cuLaunchHostFunc_v2>();
  steps.around<guard_queued<CUstreamCallback>, cuStreamAddCallback>();
  steps.around<guard_destructor, cuUserObjectCreate>();
  steps.around<guard_host_node, cuGraphAddHostNode, cuGraphHostNodeSetParams,
               cuGraphExecHostNodeSetParams, cuGraphAddNode, cuGraphAddNode_v2, cuGraphAddNode_v3,
               cuGraphNodeSetParams, cuGraphNodeSetParams_v2, cuGraphExecNodeSetParams>();
  steps.around<unguard_recaptured_nodes, cuStreamBeginRecaptureToGraph>();
  // The driver goes on holding trampolines after tracking has stopped.
  const Steps for_good = steps.when(slow_path::has_callbacks | slow_path::tracking_stopped);
  for_good.after<unguard_host_node, cuGraphHostNodeGetParams>();
  for_good.after<unguard_any_node, cuGraphNodeGetParams>();
  process_starting.subscribe(watch_for_shutdown);
}

}  // namespace cuguard::callbacks
