// A driver function as the runtime sees it, with its C types reduced to roles.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/cuda.hpp"
#include "runtime/stacks/unwind.hpp"

namespace cuguard {

class Call;

// What a call does, as far as captures, the managed-memory model and the gate care.
enum class Effect : std::uint8_t {
  none,
  benign,  // none, and known to harm no capture by succeeding
  lookup,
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
  may_wait,
  // The rest.
  query_stream,
  query_event,
  end_capture,
  record_context,
  wait_context,
  destroy,
  walk_graph,  // reads or frees its graph's children too
};

constexpr bool takes_place_in_stream(Effect effect) {
  return effect >= Effect::order && effect <= Effect::blocking_transfer;
}

constexpr bool blocks(Effect effect) {
  return effect >= Effect::blocking_transfer && effect <= Effect::may_wait;
}

// What a parameter is, told from its type. The first six are in the order of Kind.
enum class Role : std::uint8_t {
  stream,
  event,
  graph,
  node,
  executable,
  user_object,
  // These hold handles that the call will use.
  nodes,
  launch_config,
  launch_list,
  node_params,
  instantiate_params,
  // These receive node handles.
  nodes_out,
  node_array_out,
  // The rest.
  executable_out,
  context,
  function,
  host_node_params,
  word,  // a size or a device address: on Windows they are one type
  words,
  host_address,
  copy_2d,
  copy_3d,
  copy_3d_peer,
  copy_3d_batch,
  other,
};

constexpr bool is_handle(Role role) { return role <= Role::user_object; }
constexpr bool holds_handles(Role role) { return role <= Role::instantiate_params; }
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
  bool hands_out_nodes = has(Role::nodes_out) || has(Role::node_array_out);

  constexpr std::size_t index_of(Role role) const { return firsts[static_cast<std::size_t>(role)]; }
  constexpr bool has(Role role) const { return index_of(role) < count; }
};

struct EntryPoint {
  const char* symbol;   // "cuStreamDestroy_v2"
  const char* name;     // "cuStreamDestroy", as the resolver and the reports know it
  int since;            // the first CUDA version for which the resolver gives this ABI
  bool per_thread;      // its null stream is the per-thread one
  bool always_handled;  // also once tracking has stopped
  Effect effect;
  Parameters parameters;
  // `arguments` points to each argument in turn.
  CUresult (*invoke)(void* function, void* const* arguments);
  CUresult (*handler)(Call& call);

  // While nothing calls for attention and its handles are alive, there is nothing else to do.
  bool is_plain = !blocks(effect) && effect != Effect::lookup && effect != Effect::walk_graph &&
                  !parameters.hands_out_nodes;
};

// One arrival at a hook.
struct Invocation {
  void* const* arguments;
  os::Frame hook;
  bool may_name_dead_handle;
};

}  // namespace cuguard
