#include "interpose/hooks.hpp"

#include "interpose/lookup.hpp"
#include "interpose/signature.hpp"
#include "runtime/attention.hpp"
#include "runtime/base/os/modules.hpp"
#include "runtime/calls/callbacks.hpp"
#include "runtime/calls/contexts.hpp"
#include "runtime/calls/graphs.hpp"
#include "runtime/calls/intercept.hpp"
#include "runtime/calls/nodes.hpp"
#include "runtime/calls/streams.hpp"
#include "runtime/calls/user_objects.hpp"
#include "runtime/capture/cleanup.hpp"
#include "runtime/capture/closing.hpp"
#include "runtime/capture/opening.hpp"
#include "runtime/gate/gate.hpp"
#include "runtime/managed/emulation.hpp"
#include "runtime/managed/memory.hpp"
#include "runtime/registry/shards.hpp"

namespace cuguard {

namespace {

template <auto>
struct Named;

template <auto handler, auto... listed>
constexpr bool is_among = (std::is_same_v<Named<handler>, Named<listed>> || ...);

// These keep up what the host has already been shown, so they run even once tracking has stopped.
template <auto handler>
constexpr bool keeps_up_appearances =
    is_among<handler, handlers::get_host_node_params, handlers::get_node_params,
             handlers::get_device_attribute, handlers::allocate_managed, handlers::attach_memory,
             handlers::free_memory, handlers::get_pointer_attribute,
             handlers::get_pointer_attributes, handlers::get_address_range>;

}  // namespace

constexpr std::array<EntryPoint, entry_count> entry_points{{
#define HOOK(symbol, name, declared_as, since, per_thread, effect, handler) \
  {#symbol,                                                                 \
   #name,                                                                   \
   since,                                                                   \
   per_thread,                                                              \
   keeps_up_appearances<handlers::handler>,                                 \
   Effect::effect,                                                          \
   Signature<decltype(::declared_as)>::parameters,                          \
   Signature<decltype(::declared_as)>::invoke,                              \
   adapt_handler<decltype(::declared_as), handlers::handler>()},
#include "interpose/for_each_entry.inc"
}};

namespace {

// GCC will not compare a function's address with null at compile time under a sanitizer.
constexpr std::array<bool, entry_count> has_handler{
#define HOOK(symbol, name, declared_as, since, per_thread, effect, handler) \
  !is_among<handlers::handler, nullptr>,
#include "interpose/for_each_entry.inc"
};

using Target = std::atomic<void*>;
constinit std::array<Target, entry_count * hooks_per_entry> targets{};

constexpr Target& target_of(std::size_t index, std::size_t slot) {
  return targets[index * hooks_per_entry + slot];
}

const EntryPoint& entry_of(const Target& target) {
  return entry_points[static_cast<std::size_t>(&target - targets.data()) / hooks_per_entry];
}

[[gnu::always_inline]] inline CUresult enter(Target& target, const Invocation& invocation) {
  const EntryPoint& entry = entry_of(target);
  void* function = target.load(std::memory_order_relaxed);
  if (entry.effect == Effect::lookup) [[unlikely]]
    return get_proc_address(entry, function, invocation.arguments);
  return intercept(entry_points, entry, function, invocation);
}

template <Role role, class Type>
[[gnu::always_inline]] inline bool may_name_dead([[maybe_unused]] Type argument) {
  if constexpr (is_handle(role)) {
    return may_be_dead(static_cast<Kind>(role), argument);
  } else if constexpr (role == Role::launch_config) {
    bool found = false;
    if (argument == nullptr) return false;
    for_each_handle_in(*argument,
                       [&](Kind kind, void* handle) { found |= may_be_dead(kind, handle); });
    return found;
  } else {
    return holds_handles(role);
  }
}

// Entry points of one type share the long way.
template <class Function>
struct Hooks;

template <class... Types>
struct Hooks<CUresult(Types...)> {
  [[gnu::noinline, gnu::flatten]] static CUresult long_way(Types... arguments, Target& target) {
    const std::array<void*, sizeof...(Types)> addresses{&arguments...};
    return enter(target, {addresses.data(), os::this_frame(),
                          (may_name_dead<role_of<Types, Types...>()>(arguments) || ...)});
  }

  // Short of the long way: no lock, no allocation and no write.
  template <EntryId id, std::size_t slot>
  [[gnu::flatten]] static CUresult hook(Types... arguments) {
    constexpr auto index = static_cast<std::size_t>(id);
    Target& target = target_of(index, slot);
    if constexpr (!entry_points[index].is_plain || has_handler[index]) {
      return long_way(arguments..., target);
    } else {
      void* function = target.load(std::memory_order_relaxed);
      if (attention::any() || gate::running_callback != nullptr ||
          (may_name_dead<role_of<Types, Types...>()>(arguments) || ...)) [[unlikely]] {
        return long_way(arguments..., target);
      }
      return reinterpret_cast<CUresult (*)(Types...)>(function)(arguments...);
    }
  }

  // A function and not a table of addresses, which every process would pay to relocate.
  template <EntryId id>
  static void* address_of(std::size_t slot) {
    return [slot]<std::size_t... each>(std::index_sequence<each...>) {
      void* found = nullptr;
      ((found = slot == each ? reinterpret_cast<void*>(&hook<id, each>) : found), ...);
      return found;
    }(std::make_index_sequence<hooks_per_entry>{});
  }
};

void* hook_address(std::size_t index, std::size_t slot) {
  switch (static_cast<EntryId>(index)) {
#define HOOK(symbol, name, declared_as, ...) \
  case EntryId::symbol:                      \
    return Hooks<decltype(::declared_as)>::address_of<EntryId::symbol>(slot);
#include "interpose/for_each_entry.inc"
    case EntryId::count:
      break;
  }
  return nullptr;
}

}  // namespace

void* hook_for(const EntryPoint& entry, void* function) {
  const auto index = static_cast<std::size_t>(&entry - entry_points.data());
  for (std::size_t slot = 0; slot < hooks_per_entry; ++slot) {
    if (function == hook_address(index, slot)) return function;
    if (function == target_of(index, slot)) return hook_address(index, slot);
  }
  for (std::size_t slot = 0; slot < hooks_per_entry; ++slot) {
    void* bound = nullptr;
    if (target_of(index, slot).compare_exchange_strong(bound, function) || bound == function) {
      return hook_address(index, slot);
    }
  }
  stop_tracking("too many copies of the driver are loaded");
  return function;
}

bool has_hook(const EntryPoint& entry, const void* function) {
  const auto index = static_cast<std::size_t>(&entry - entry_points.data());
  for (std::size_t slot = 0; slot < hooks_per_entry; ++slot) {
    if (function == target_of(index, slot) || function == hook_address(index, slot)) return true;
  }
  return false;
}

std::vector<os::Redirection> hook_driver(const os::Module& driver) {
  // A driver that was unloaded has no more use for its hooks, and this one may lie where it did.
  for (Target& target : targets) {
    if (target == nullptr) continue;
    const std::optional<os::Module> owner = os::module_of(target);
    if (!owner || driver.contains(target) || !os::is_driver(*owner)) target = nullptr;
  }
  std::vector<os::Redirection> redirections;
  for (const EntryPoint& entry : entry_points) {
    if (void* function = os::find_export(driver, entry.symbol)) {
      redirections.push_back({entry.symbol, function, hook_for(entry, function)});
    }
  }
  if (redirections.empty() || os::redirect_exports(driver, redirections)) return redirections;
  stop_tracking("the system forbids redirecting the driver's exports");
  return {};
}

}  // namespace cuguard
