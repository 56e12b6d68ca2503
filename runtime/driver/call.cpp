#include "runtime/driver/call.hpp"

#include <absl/cleanup/cleanup.h>
#include <atomic>
#include <utility>

#include "runtime/driver/own_calls.hpp"

namespace cuguard {
namespace {

constinit thread_local Call* call_in_driver = nullptr;

using HandleVisitor = absl::FunctionRef<void(Kind, void*)>;

void visit_node_params(const CUgraphNodeParams& params, HandleVisitor visit) {
  if (params.type == CU_GRAPH_NODE_TYPE_KERNEL) visit(Kind::function, params.kernel.func);
  if (params.type == CU_GRAPH_NODE_TYPE_GRAPH) visit(Kind::graph, params.graph.graph);
  if (params.type == CU_GRAPH_NODE_TYPE_WAIT_EVENT) visit(Kind::event, params.eventWait.event);
  if (params.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) visit(Kind::event, params.eventRecord.event);
}

void visit_resource(const CUDA_RESOURCE_DESC& resource, HandleVisitor visit) {
  if (resource.resType == CU_RESOURCE_TYPE_ARRAY) visit(Kind::array, resource.res.array.hArray);
  if (resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY) {
    visit(Kind::mipmapped_array, resource.res.mipmap.hMipmappedArray);
  }
}

template <class Copy>
void visit_arrays(const Copy& copy, HandleVisitor visit) {
  if (copy.srcMemoryType == CU_MEMORYTYPE_ARRAY) visit(Kind::array, copy.srcArray);
  if (copy.dstMemoryType == CU_MEMORYTYPE_ARRAY) visit(Kind::array, copy.dstArray);
}

}  // namespace

CUresult Call::call_driver() {
  Call* outer = std::exchange(call_in_driver, this);
  const absl::Cleanup leave = [outer] { call_in_driver = outer; };
  is_inside_driver_ = true;
  last_error_.restore();
  result_ = entry.invoke(function_, arguments_);
  last_error_.save();
  is_inside_driver_ = false;
  return *result_;
}

Call* Call::in_driver() { return call_in_driver; }

Call::HostCode::HostCode()
    : call_(std::exchange(call_in_driver, nullptr)),
      in_own_call_(std::exchange(driver::in_own_call, false)) {}

Call::HostCode::~HostCode() {
  call_in_driver = call_;
  driver::in_own_call = in_own_call_;
}

CUcontext Call::context() const {
  auto* context = first<CUcontext>(Role::context);
  return context != nullptr ? context : driver::current_context();
}

void Call::for_each_stream(absl::FunctionRef<void(CUstream)> visit) const {
  if (!entry.parameters.has(Role::launch_list)) return visit(stream());
  for_each_handle([&](Kind kind, void* listed) {
    if (kind == Kind::stream) visit(static_cast<CUstream>(listed));
  });
}

void Call::for_each_handle(HandleVisitor visit) const {
  for (std::size_t index = 0; index < entry.parameters.count; ++index) {
    const Role role = entry.parameters.roles[index];
    if (!holds_handles(role) && role != Role::kernel_node_params) continue;
    void* value = argument<void*>(index);
    if (value == nullptr) continue;
    if (is_handle(role)) {
      visit(static_cast<Kind>(role), value);
    } else if (role == Role::nodes) {
      const std::span nodes(static_cast<CUgraphNode*>(value), first<std::size_t>(Role::size));
      for (CUgraphNode node : nodes) visit(Kind::node, node);
    } else if (role == Role::launch_config) {
      for_each_handle_in(*static_cast<CUlaunchConfig*>(value), visit);
    } else if (role == Role::launch_list) {
      const std::span list(static_cast<CUDA_LAUNCH_PARAMS*>(value), argument<unsigned>(index + 1));
      for (const CUDA_LAUNCH_PARAMS& launch : list) {
        visit(Kind::stream, launch.hStream);
        visit(Kind::function, launch.function);
      }
    } else if (role == Role::node_params) {
      // A query's parameters are an output.
      if (entry.effect == Effect::walk_graph) {
        visit_node_params(*static_cast<CUgraphNodeParams*>(value), visit);
      }
    } else if (role == Role::kernel_node_params) {
      visit(Kind::function, static_cast<CUDA_KERNEL_NODE_PARAMS_v1*>(value)->func);
    } else if (role == Role::resource_description) {
      visit_resource(*static_cast<CUDA_RESOURCE_DESC*>(value), visit);
    } else if (role == Role::copy_2d) {
      visit_arrays(*static_cast<CUDA_MEMCPY2D*>(value), visit);
    } else if (role == Role::copy_3d) {
      visit_arrays(*static_cast<CUDA_MEMCPY3D*>(value), visit);
    } else if (role == Role::copy_3d_peer) {
      visit_arrays(*static_cast<CUDA_MEMCPY3D_PEER*>(value), visit);
    } else {
      const auto& params = *static_cast<CUDA_GRAPH_INSTANTIATE_PARAMS*>(value);
      if ((params.flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0) {
        visit(Kind::stream, params.hUploadStream);
      }
    }
  }
}

void Call::for_each_address(absl::FunctionRef<void(std::uintptr_t)> visit) const {
  const auto roles = std::span(entry.parameters.roles).first(entry.parameters.count);
  for (std::size_t index = 0; index < roles.size(); ++index) {
    const Role role = roles[index];
    const bool is_copy = role >= Role::copy_2d && role <= Role::copy_3d_peer;
    if ((role < Role::address && !is_copy) || role == Role::other) continue;
    const auto value = argument<std::uintptr_t>(index);
    if (value == 0) continue;
    if (role == Role::address || role == Role::host_address) {
      visit(value);
    } else if (role == Role::addresses) {
      const std::span list(argument<CUdeviceptr*>(index), first<std::size_t>(Role::size));
      for (const CUdeviceptr address : list) visit(address);
    } else if (role == Role::copy_2d) {
      for_each_address_in(*argument<CUDA_MEMCPY2D*>(index), visit);
    } else if (role == Role::copy_3d) {
      for_each_address_in(*argument<CUDA_MEMCPY3D*>(index), visit);
    } else if (role == Role::copy_3d_peer) {
      for_each_address_in(*argument<CUDA_MEMCPY3D_PEER*>(index), visit);
    } else if (role == Role::copy_3d_batch) {
      const std::size_t count = index == 0 ? 1 : argument<std::size_t>(0);
      for (const auto& copy : std::span(argument<CUDA_MEMCPY3D_BATCH_OP*>(index), count)) {
        for (const CUmemcpy3DOperand* side : {&copy.src, &copy.dst}) {
          if (side->type == CU_MEMCPY_OPERAND_TYPE_POINTER) visit(side->op.ptr.ptr);
        }
      }
    }
  }
}

const CallSite& Call::site() {
  if (!site_) site_ = CallSite::remember(hook_);
  return site_;
}

StreamKey key_of(CUstream stream) {
  if (stream != CU_STREAM_PER_THREAD) return reinterpret_cast<StreamKey>(stream);
  // Odd, so never an address; counted, because thread ids and thread-local addresses recur.
  static constinit std::atomic<StreamKey> next_key{3};
  static constinit thread_local StreamKey own_key = 0;
  if (own_key == 0) own_key = next_key.fetch_add(2);
  return own_key;
}

}  // namespace cuguard
