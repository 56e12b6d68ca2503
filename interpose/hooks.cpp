#include "interpose/hooks.hpp"

#include "interpose/lookup.hpp"
#include "interpose/signature.hpp"
#include "runtime/base/os/modules.hpp"
#include "runtime/checks/device_fault/journal.hpp"
#include "runtime/dispatch/dispatch.hpp"
#include "runtime/dispatch/failures.hpp"
#include "runtime/state/announcements.hpp"
#include "runtime/state/registry/shards.hpp"

namespace cuguard {

constexpr std::array<EntryPoint, entry_count> entry_points = [] {
  using enum Role;
  return std::array<EntryPoint, entry_count>{{
#define HOOK(symbol, name, declared_as, since, per_thread, effect, ...) \
  {#symbol,                                                             \
   #name,                                                               \
   &declaration_of<::declared_as>,                                      \
   since,                                                               \
   per_thread,                                                          \
   Effect::effect,                                                      \
   Signature<decltype(::declared_as)>::parameters({__VA_ARGS__}),       \
   Signature<decltype(::declared_as)>::invoke},
#include "interpose/for_each_entry.inc"
  }};
}();

namespace {

constinit std::array<Pipeline, entry_count> pipelines{};

// What one hook leads to. All that the fast path reads of it lies in one cache line.
struct alignas(16) Binding {
  std::atomic<void*> function{nullptr};
  std::atomic<slow_path::Flags> wanted{0};
};
constinit std::array<Binding, entry_count * hooks_per_entry> bindings{};

constexpr Binding& binding_of(std::size_t index, std::size_t slot) {
  return bindings[index * hooks_per_entry + slot];
}

std::size_t index_of(const Binding& binding) {
  return static_cast<std::size_t>(&binding - bindings.data()) / hooks_per_entry;
}

[[gnu::always_inline]] inline CUresult enter(const Binding& binding, void* const* arguments,
                                             const os::Frame& hook, slow_path::Flags flags) {
  const std::size_t index = index_of(binding);
  const EntryPoint& entry = entry_points[index];
  if (entry.effect == Effect::lookup) [[unlikely]]
    return get_proc_address(entry, binding.function, arguments);
  return dispatch(entry, binding.function, arguments, hook, pipelines[index],
                  flags | slow_path::already_slow);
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

// What the fast path has in place of a Call. The compiler resolves every lookup in it.
struct Arguments {
  const Parameters& parameters;
  void* const* addresses;

  template <class Type>
  [[gnu::always_inline]] Type first(Role role) const {
    return parameters.has(role) ? *static_cast<Type*>(addresses[parameters.index_of(role)])
                                : Type{};
  }
};

// EntryId::count for an entry point that the fast path need not tell from others of its type.
constexpr EntryId journalled(EntryId id) {
  return device_fault::is_journalled(entry_points[static_cast<std::size_t>(id)]) ? id
                                                                                 : EntryId::count;
}

template <class Function>
struct Hooks;

template <class... Types>
struct Hooks<CUresult(Types...)> {
  // Entry points of one type share this.
  [[gnu::noinline]] static CUresult take_slow_path(Types... arguments, const Binding& binding,
                                                   slow_path::Flags flags) {
    const std::array<void*, sizeof...(Types)> addresses{&arguments...};
    return enter(binding, addresses.data(), os::this_frame(), flags);
  }

  [[gnu::cold, gnu::noinline]] static CUresult after_failure(Types... arguments,
                                                             const Binding& binding,
                                                             CUresult result, const void* caller) {
    const std::array<void*, sizeof...(Types)> addresses{&arguments...};
    const os::Frame frame = os::this_frame();
    Call call(entry_points[index_of(binding)], nullptr, addresses.data(), frame);
    announce_fast_path_failure(call, result, caller);
    return result;
  }

  template <EntryId id>
  [[gnu::always_inline]] static CUresult call_directly(Types... arguments, void* address) {
    const auto function = reinterpret_cast<CUresult (*)(Types...)>(address);
    if constexpr (id == EntryId::count) {
      return function(arguments...);
    } else {
      constexpr const EntryPoint& entry = entry_points[static_cast<std::size_t>(id)];
      const std::array<void*, sizeof...(Types)> addresses{&arguments...};
      const Arguments named{entry.parameters, addresses.data()};
      if constexpr (constexpr auto action = device_fault::action_of(entry)) {
        device_fault::Journalling<*action, Arguments> journalling(entry, named);
        const CUresult result = function(arguments...);
        if (result == CUDA_SUCCESS) [[likely]]
          journalling.succeed();
        return result;
      } else {
        const CUresult result = function(arguments...);
        if (result == CUDA_SUCCESS) device_fault::note_current_context(entry, named);
        return result;
      }
    }
  }

  // The fast path takes no lock. A launch writes only to its own thread's journal.
  template <EntryId id>
  [[gnu::always_inline]] static CUresult pass(Types... arguments, const Binding& binding,
                                              const void* caller) {
    slow_path::Flags flags =
        slow_path::of_process.load(std::memory_order_acquire) | slow_path::of_thread;
    if ((may_name_dead<role_of<Types, Types...>()>(arguments) || ...)) [[unlikely]]
      flags |= slow_path::may_name_dead_handle;
    if ((flags & binding.wanted.load(std::memory_order_relaxed)) != 0) [[unlikely]]
      return take_slow_path(arguments..., binding, flags);
    const CUresult result =
        call_directly<id>(arguments..., binding.function.load(std::memory_order_relaxed));
    if (is_failure(result)) [[unlikely]]
      return after_failure(arguments..., binding, result, caller);
    return result;
  }

  template <EntryId id>
  [[gnu::noinline, gnu::flatten]] static CUresult pass_shared(Types... arguments,
                                                              const Binding& binding,
                                                              const void* caller) {
    return pass<id>(arguments..., binding, caller);
  }

  // Only the first hook has a copy of the fast path, which halves the code. The others serve WSL.
  template <EntryId id, std::size_t slot>
  [[gnu::flatten]] static CUresult hook(Types... arguments) {
    const Binding& binding = binding_of(static_cast<std::size_t>(id), slot);
    if constexpr (slot == 0) {
      return pass<journalled(id)>(arguments..., binding, __builtin_return_address(0));
    } else {
      return pass_shared<journalled(id)>(arguments..., binding, __builtin_return_address(0));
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
    if (function == binding_of(index, slot).function) return hook_address(index, slot);
  }
  for (std::size_t slot = 0; slot < hooks_per_entry; ++slot) {
    void* bound = nullptr;
    binding_of(index, slot).wanted = entry.effect == Effect::lookup
                                         ? slow_path::always
                                         : pipelines[index].wanted | slow_path::not_started;
    if (binding_of(index, slot).function.compare_exchange_strong(bound, function) ||
        bound == function) {
      return hook_address(index, slot);
    }
  }
  stop_tracking("too many copies of the driver are loaded");
  return function;
}

bool has_hook(const EntryPoint& entry, const void* function) {
  const auto index = static_cast<std::size_t>(&entry - entry_points.data());
  for (std::size_t slot = 0; slot < hooks_per_entry; ++slot) {
    if (function == binding_of(index, slot).function || function == hook_address(index, slot))
      return true;
  }
  return false;
}

std::vector<os::Redirection> hook_driver(const os::Module& driver) {
  // The loader's lock is held here, so no other thread is.
  if (pipelines[0].count == 0) build_pipelines(entry_points, pipelines);
  // A driver that was unloaded has no more use for its hooks, and this one may lie where it did.
  for (auto& [target, wanted] : bindings) {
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
