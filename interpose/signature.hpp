// What can be told of a driver function from its C type.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "runtime/calls/call.hpp"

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
  if (is_one_of<Type, CUfunction>) return Role::function;
  if (is_one_of<Type, const CUgraphNode*>) return Role::nodes;
  // A capture's new dependencies are the one input list that is not declared const.
  if (is_one_of<Type, CUgraphNode*>) {
    return is_one_of<CUstream, All...> ? Role::nodes : Role::nodes_out;
  }
  if (is_one_of<Type, const CUgraphNode**>) return Role::node_array_out;
  if (is_one_of<Type, std::size_t, CUdeviceptr>) return Role::word;
  if (is_one_of<Type, std::size_t*, CUdeviceptr*>) return Role::words;
  if (is_one_of<Type, const CUDA_HOST_NODE_PARAMS*>) return Role::host_node_params;
  if (is_one_of<Pointee, void>) return Role::host_address;
  if (is_one_of<Pointee, CUlaunchConfig>) return Role::launch_config;
  if (is_one_of<Pointee, CUDA_LAUNCH_PARAMS>) return Role::launch_list;
  if (is_one_of<Pointee, CUgraphNodeParams>) return Role::node_params;
  if (is_one_of<Pointee, CUDA_GRAPH_INSTANTIATE_PARAMS>) return Role::instantiate_params;
  if (is_one_of<Pointee, CUDA_MEMCPY2D>) return Role::copy_2d;
  if (is_one_of<Pointee, CUDA_MEMCPY3D>) return Role::copy_3d;
  if (is_one_of<Pointee, CUDA_MEMCPY3D_PEER>) return Role::copy_3d_peer;
  if (is_one_of<Pointee, CUDA_MEMCPY3D_BATCH_OP>) return Role::copy_3d_batch;
  return Role::other;
}

template <class Function>
struct Signature;

template <class... Types>
struct Signature<CUresult(Types...)> {
  using Tuple = std::tuple<Types...>;

  static constexpr Parameters parameters{{role_of<Types, Types...>()...}, sizeof...(Types)};

  static CUresult invoke(void* function, [[maybe_unused]] void* const* arguments) {
    return [&]<std::size_t... index>(std::index_sequence<index...>) {
      return reinterpret_cast<CUresult (*)(Types...)>(function)(
          *static_cast<Types*>(arguments[index])...);
    }(std::index_sequence_for<Types...>{});
  }
};

// A handler takes the call and as many of its leading arguments as it needs, so one handler serves
// several ABIs. It takes by reference an argument that it replaces.
template <auto handler>
struct Handler;

template <class... Types, CUresult (*handler)(Call&, Types...)>
struct Handler<handler> {
  static CUresult run(Call& call) {
    return [&]<std::size_t... index>(std::index_sequence<index...>) {
      return handler(call, call.argument<std::remove_reference_t<Types>>(index)...);
    }(std::index_sequence_for<Types...>{});
  }

  template <class Tuple>
  static constexpr bool fits = []<std::size_t... index>(std::index_sequence<index...>) {
    return (std::is_same_v<std::remove_reference_t<Types>, std::tuple_element_t<index, Tuple>> &&
            ...);
  }(std::index_sequence_for<Types...>{});
};

namespace handlers {
// In the table: no handler.
inline constexpr std::nullptr_t forward = nullptr;
}  // namespace handlers

template <class Function, auto handler>
consteval auto adapt_handler() -> CUresult (*)(Call&) {
  if constexpr (std::is_null_pointer_v<decltype(handler)>) {
    return nullptr;
  } else {
    static_assert(Handler<handler>::template fits<typename Signature<Function>::Tuple>,
                  "a handler's parameters must be the entry point's first ones");
    return Handler<handler>::run;
  }
}

}  // namespace cuguard
