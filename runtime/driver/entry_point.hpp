// A driver function as the runtime sees it, with its C types reduced to roles.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/driver/cuda.hpp"

namespace cuguard {

// What a call does, for steps that attend to a whole family of entry points.
enum class Effect : std::uint8_t {
  none,
  benign,  // none, and known to harm no capture by succeeding
  lookup,
  current_context,  // asks about or changes the thread's context, which is harmless anywhere
  // Takes a place in a stream, the default one if it names none.
  order,  // but gives the GPU nothing to run
  enqueue,
  launch,
  transfer,  // a copy or set
  host_function,
  record_event,
  wait_event,
  blocking_transfer,
  // Waits for queued work.
  sync_stream,
  sync_event,
  sync_context,
  blocking_destroy,
  may_wait,
  // The rest.
  query_stream,
  query_event,
  begin_capture,
  end_capture,
  record_context,
  wait_context,
  create_context,
  create,  // a module, library, pool or array, as against looking one up
  destroy,
  walk_graph,  // reads or frees its graph's children too
};

constexpr bool takes_place_in_stream(Effect effect) {
  return effect >= Effect::order && effect <= Effect::blocking_transfer;
}

constexpr bool blocks(Effect effect) {
  return effect >= Effect::blocking_transfer && effect <= Effect::may_wait;
}

constexpr bool destroys(Effect effect) {
  return effect == Effect::destroy || effect == Effect::blocking_destroy;
}

enum class Kind : std::uint8_t {
  stream,
  event,
  graph,
  node,
  executable,
  user_object,
  library,
  pool,
  array,
  mipmapped_array,
  // The driver itself returns an error for a dead one of these.
  module,
  function,  // a CUfunction or a CUkernel
  physical,  // a CUmemGenericAllocationHandle
  context,
};
constexpr std::size_t kind_count = 14;

// Whether a dead handle must be kept from the driver, which would crash or take it for another.
constexpr bool is_refused_when_dead(Kind kind) { return kind < Kind::module; }

// What a parameter is. The first are handles, in the order of Kind.
enum class Role : std::uint8_t {
  stream,
  event,
  graph,
  node,
  executable,
  user_object,
  library,
  pool,
  array,
  mipmapped_array,
  module,
  function,
  physical,
  context,
  // These hold handles that the call will use.
  nodes,
  launch_config,
  launch_list,
  node_params,
  instantiate_params,
  resource_description,
  copy_2d,
  copy_3d,
  copy_3d_peer,
  // This one holds only a function, so it never takes a call off the fast path.
  kernel_node_params,
  // These receive a handle, in the order of Kind.
  library_out,
  pool_out,
  array_out,
  mipmapped_array_out,
  module_out,
  function_out,
  physical_out,
  // These receive node handles.
  nodes_out,
  node_array_out,
  // The rest.
  executable_out,
  address_out,
  capture_mode,
  host_node_params,
  size,  // also a count, a pitch or an offset
  sizes,
  address,  // on the device
  addresses,
  host_address,
  copy_3d_batch,
  other,
};

constexpr bool is_handle(Role role) { return role <= Role::context; }
constexpr bool holds_handles(Role role) { return role <= Role::copy_3d_peer; }
constexpr bool receives_nodes(Role role) {
  return role == Role::nodes_out || role == Role::node_array_out;
}

struct Parameters {
  std::array<Role, 12> roles;
  std::uint8_t count;
  // For each role, the first parameter that has it, or else `count`.
  std::array<std::uint8_t, static_cast<std::size_t>(Role::other) + 1> firsts = [this] {
    decltype(firsts) found{};
    found.fill(count);
    for (std::uint8_t index = count; index-- > 0;)
      found[static_cast<std::size_t>(roles[index])] = index;
    return found;
  }();

  constexpr std::size_t index_of(Role role) const { return firsts[static_cast<std::size_t>(role)]; }
  constexpr bool has(Role role) const { return index_of(role) < count; }
};

// Its address stands for a function that cuda.h declares, which is itself never linked.
template <auto function>
inline constinit char declaration_of = 0;

struct EntryPoint {
  const char* symbol;       // "cuStreamDestroy_v2"
  const char* name;         // "cuStreamDestroy", as the resolver and the reports know it
  const char* declaration;  // a per-thread form shares that of the plain form
  int since;                // the first CUDA version for which the resolver gives this ABI
  bool per_thread;          // its null stream is the per-thread one
  Effect effect;
  Parameters parameters;
  // `arguments` points to each argument in turn.
  CUresult (*invoke)(void* function, void* const* arguments);
};

}  // namespace cuguard
