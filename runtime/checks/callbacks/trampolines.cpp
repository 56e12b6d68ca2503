// The driver copies a host function and its data freely (capture, clone, instantiate) and never
// says when it is done with them. So the data is left alone, and what tells the gate which function
// is meant is the address that the driver calls: one of a fixed set, each bound once and for good.
#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "runtime/base/locked.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/checks/callbacks/gate.hpp"
#include "runtime/report/report.hpp"
#include "runtime/state/order/host_functions.hpp"

namespace cuguard::callbacks {
namespace {

template <class Function, std::size_t size>
class Trampolines;

template <class... Arguments, std::size_t size>
class Trampolines<void (*)(Arguments...), size> {
  using Function = void (*)(Arguments...);

 public:
  static Function guard(Function function) {
    if (function == nullptr) return nullptr;
    Callee* callee = callee_for(reinterpret_cast<const void*>(function));
    if (callee == nullptr) return function;
    void* trampoline = callee->trampoline[is_host_function ? 0 : 1];
    return trampoline != nullptr ? reinterpret_cast<Function>(trampoline) : bind(*callee, function);
  }

  static Function unguard(Function function) {
    const auto end = entries().begin() + std::min(size, taken_.load());
    const auto found = std::find(entries().begin(), end, function);
    const Callee* callee = found != end ? bound_[found - entries().begin()].load() : nullptr;
    return callee != nullptr ? function_of(*callee) : function;
  }

 private:
  static constexpr bool is_host_function = sizeof...(Arguments) == 1;

  static Function function_of(const Callee& callee) {
    return reinterpret_cast<Function>(const_cast<void*>(callee.function));
  }

  [[gnu::noinline]] static void dispatch(Arguments... arguments, std::size_t index) {
    const Callee& callee = *bound_[index];
    if (thread_holds_lock()) return function_of(callee)(arguments...);
    const RunningCallback callback{is_host_function ? "host function" : "stream callback", &callee,
                                   "first queued", &callee.first_seen, true};
    run_host_function(
        [&] { pass_through_gate(callback, [&] { function_of(callee)(arguments...); }); });
  }

  template <std::size_t index>
  static void entry(Arguments... arguments) {
    dispatch(arguments..., index);
  }

  static const std::array<Function, size>& entries() {
    static constexpr auto all = []<std::size_t... index>(std::index_sequence<index...>) {
      return std::array<Function, size>{entry<index>...};
    }(std::make_index_sequence<size>());
    return all;
  }

  static Function bind(Callee& callee, Function function) {
    // A trampoline that reached the host through a query without a hook stands for itself.
    Function trampoline = function;
    if (unguard(function) == function) {
      const std::size_t index = taken_++;
      if (index < size) {
        bound_[index] = &callee;
        trampoline = entries()[index];
      } else if (index == size && settings().print_level == Severity::note) {
        report_trouble("too many distinct callback functions: further ones are not guarded");
      }
    }
    callee.trampoline[is_host_function ? 0 : 1] = reinterpret_cast<void*>(trampoline);
    return trampoline;
  }

  static inline constinit std::array<std::atomic<const Callee*>, size> bound_{};
  static inline constinit std::atomic<std::size_t> taken_{0};
};

using HostFunctions = Trampolines<CUhostFn, 2048>;
using StreamCallbacks = Trampolines<CUstreamCallback, 512>;

}  // namespace

CUhostFn guard(CUhostFn function) {
  ++pending_host_functions;
  return HostFunctions::guard(function);
}

CUhostFn unguard(CUhostFn function) { return HostFunctions::unguard(function); }

CUstreamCallback guard(CUstreamCallback callback) {
  ++pending_host_functions;
  return StreamCallbacks::guard(callback);
}

}  // namespace cuguard::callbacks
