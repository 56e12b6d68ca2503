// How a check attends to entry points. Each step that it adds joins their pipelines, after the
// steps of the checks before it in runtime/dispatch/checks.hpp.
//
// A step is a function that takes the Call, and as many of the entry point's leading arguments as
// it needs. It takes by reference an argument that it replaces. There are three forms:
//
//   before   returns nothing, or an optional result that ends the call there
//   after    runs once the call has succeeded
//   around   has both halves in one function, on either side of call.proceed()
//
// The entry points are named by function, as in steps.after<note, cuEventRecord>(), which includes
// the per-thread form and checks the step's parameters. Or a predicate selects them.
#pragma once

#include <optional>
#include <span>
#include <tuple>
#include <utility>

#include "runtime/driver/call.hpp"

namespace cuguard {

template <auto... functions>
bool is_entry_of(const EntryPoint& entry) {
  return ((entry.declaration == &declaration_of<functions>) || ...);
}

namespace detail {

template <class Result, class... Types>
std::tuple<std::remove_reference_t<Types>...> parameters_of(Result (*)(Call&, Types...));
template <auto step>
using ParametersOf = decltype(parameters_of(step));
template <auto step>
using IndexesOf = std::make_index_sequence<std::tuple_size_v<ParametersOf<step>>>;

template <auto step>
auto run(Call& call) {
  return [&]<std::size_t... index>(std::index_sequence<index...>) {
    return step(call, call.argument<std::tuple_element_t<index, ParametersOf<step>>>(index)...);
  }(IndexesOf<step>{});
}

template <auto step, class... Types, std::size_t... index>
constexpr bool fits(std::type_identity<CUresult (*)(Types...)>, std::index_sequence<index...>) {
  return std::is_same_v<ParametersOf<step>,
                        std::tuple<std::tuple_element_t<index, std::tuple<Types...>>...>>;
}

template <auto step, auto... functions>
bool is_one_of(const EntryPoint& entry) {
  static_assert((fits<step>(std::type_identity<decltype(functions)>{}, IndexesOf<step>{}) && ...),
                "a step's parameters must be the entry point's first ones");
  return is_entry_of<functions...>(entry);
}

}  // namespace detail

class Steps {
 public:
  using Selector = absl::FunctionRef<bool(const EntryPoint&)>;

  // One pipeline for each entry point.
  Steps(std::span<const EntryPoint> table, std::span<Pipeline> pipelines)
      : table_(table), pipelines_(pipelines) {}

  // For steps that run only while one of these flags is set.
  Steps when(slow_path::Flags flags) const {
    Steps conditional = *this;
    conditional.when_ = flags;
    return conditional;
  }

  template <auto step, auto... functions>
  void before(Selector selects = detail::is_one_of<step, functions...>) const {
    add(selects, [](Call& call) {
      if constexpr (std::is_void_v<decltype(detail::run<step>(call))>) {
        detail::run<step>(call);
      } else if (const std::optional<CUresult> result = detail::run<step>(call)) {
        return *result;
      }
      return call.proceed();
    });
  }

  template <auto step, auto... functions>
  void after(Selector selects = detail::is_one_of<step, functions...>) const {
    add(selects, [](Call& call) {
      const CUresult result = call.proceed();
      if (result == CUDA_SUCCESS) detail::run<step>(call);
      return result;
    });
  }

  template <auto step, auto... functions>
  void around(Selector selects = detail::is_one_of<step, functions...>) const {
    add(selects, detail::run<step>);
  }

 private:
  void add(Selector selects, Step step) const {
    for (std::size_t index = 0; index < table_.size(); ++index) {
      if (selects(table_[index])) pipelines_[index].append(when_, step);
    }
  }

  std::span<const EntryPoint> table_;
  std::span<Pipeline> pipelines_;
  slow_path::Flags when_ = slow_path::always;
};

inline bool every_entry_point(const EntryPoint&) { return true; }

template <Effect... effects>
bool with_effect(const EntryPoint& entry) {
  return ((entry.effect == effects) || ...);
}

}  // namespace cuguard
