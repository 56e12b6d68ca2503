// What can be told of a driver function from its C type.
#pragma once

#include <initializer_list>
#include <type_traits>
#include <utility>

#include "runtime/driver/call.hpp"

namespace cuguard {

template <class Type, class... Candidates>
constexpr bool is_one_of = std::disjunction_v<std::is_same<Type, Candidates>...>;

// `Type` is a parameter of a function whose parameters are `All`.
template <class Type, class... All>
consteval Role role_of() {
  using Pointee = std::remove_const_t<std::remove_pointer_t<Type>>;
  if (is_one_of<Type, CUstream>) return Role::stream;
  if (is_one_of<Type, CUevent>) return Role::event;
  if (is_one_of<Type, CUgraph>) return Role::graph;
  if (is_one_of<Type, CUgraphNode>) return Role::node;
  if (is_one_of<Type, CUgraphExec>) return Role::executable;
  if (is_one_of<Type, CUuserObject>) return Role::user_object;
  if (is_one_of<Type, CUcontext, CUgreenCtx>) return Role::context;
  if (is_one_of<Type, CUgraphExec*>) return Role::executable_out;
  if (is_one_of<Type, CUlibrary>) return Role::library;
  if (is_one_of<Type, CUlibrary*>) return Role::library_out;
  if (is_one_of<Type, CUmemoryPool>) return Role::pool;
  if (is_one_of<Type, CUmemoryPool*>) return Role::pool_out;
  if (is_one_of<Type, CUarray>) return Role::array;
  if (is_one_of<Type, CUarray*>) return Role::array_out;
  if (is_one_of<Type, CUmipmappedArray>) return Role::mipmapped_array;
  if (is_one_of<Type, CUmipmappedArray*>) return Role::mipmapped_array_out;
  if (is_one_of<Type, CUmodule>) return Role::module;
  if (is_one_of<Type, CUmodule*>) return Role::module_out;
  if (is_one_of<Type, CUfunction, CUkernel>) return Role::function;
  if (is_one_of<Type, CUfunction*, CUkernel*>) return Role::function_out;
  if (is_one_of<Type, const CUgraphNode*>) return Role::nodes;
  // A capture's new dependencies are the one input list that is not declared const.
  if (is_one_of<Type, CUgraphNode*>) {
    return is_one_of<CUstream, All...> ? Role::nodes : Role::nodes_out;
  }
  if (is_one_of<Type, const CUgraphNode**>) return Role::node_array_out;
  if (is_one_of<Type, CUstreamCaptureMode>) return Role::capture_mode;
  if (is_one_of<Type, std::size_t, CUdeviceptr>) return Role::size;
  if (is_one_of<Pointee, std::size_t, CUdeviceptr>) return Role::sizes;
  if (is_one_of<Type, const CUDA_HOST_NODE_PARAMS*>) return Role::host_node_params;
  if (is_one_of<Pointee, void>) return Role::host_address;
  if (is_one_of<Pointee, CUlaunchConfig>) return Role::launch_config;
  if (is_one_of<Pointee, CUDA_LAUNCH_PARAMS>) return Role::launch_list;
  if (is_one_of<Pointee, CUgraphNodeParams>) return Role::node_params;
  if (is_one_of<Pointee, CUDA_GRAPH_INSTANTIATE_PARAMS>) return Role::instantiate_params;
  if (is_one_of<Type, const CUDA_KERNEL_NODE_PARAMS_v1*, const CUDA_KERNEL_NODE_PARAMS_v2*>) {
    return Role::kernel_node_params;
  }
  if (is_one_of<Type, const CUDA_RESOURCE_DESC*>) return Role::resource_description;
  if (is_one_of<Type, const CUDA_MEMCPY2D*>) return Role::copy_2d;
  if (is_one_of<Type, const CUDA_MEMCPY3D*>) return Role::copy_3d;
  if (is_one_of<Type, const CUDA_MEMCPY3D_PEER*>) return Role::copy_3d_peer;
  if (is_one_of<Pointee, CUDA_MEMCPY3D_BATCH_OP>) return Role::copy_3d_batch;
  return Role::other;
}

template <class Function>
struct Signature;

template <class... Types>
struct Signature<CUresult(Types...)> {
  // `listed` are the roles that the table gives.
  static consteval Parameters parameters(std::initializer_list<Role> listed) {
    decltype(Parameters::roles) roles{role_of<Types, Types...>()...};
    // On Windows every CUdeviceptr is a size_t, so only other systems can check the table.
    constexpr std::array<bool, sizeof...(Types)> may_be_size{
        is_one_of<std::remove_const_t<std::remove_pointer_t<Types>>, std::size_t>...};
    const Role* next = listed.begin();
    const auto is_size = [](Role role) { return role == Role::size || role == Role::sizes; };
    for (std::size_t index = 0; index < sizeof...(Types); ++index) {
      if (is_size(roles[index]) && next != listed.end()) roles[index] = *next++;
      if (is_size(roles[index]) && !may_be_size[index]) throw "the table must give this role";
    }
    if (next != listed.end()) throw "the table gives too many roles";
    return {roles, sizeof...(Types)};
  }

  static CUresult invoke(void* function, [[maybe_unused]] void* const* arguments) {
    return [&]<std::size_t... index>(std::index_sequence<index...>) {
      return reinterpret_cast<CUresult (*)(Types...)>(function)(
          *static_cast<Types*>(arguments[index])...);
    }(std::index_sequence_for<Types...>{});
  }
};

}  // namespace cuguard
