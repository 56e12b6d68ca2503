// Puts a bracket of cuguard's around a callback that the driver will run exactly once.
#pragma once

#include <memory>
#include <tuple>

#include "runtime/driver/call.hpp"

namespace cuguard {

// `function` and `data` are arguments of the call, and `data` is the callback's last parameter. The
// driver will call `bracket(run)`, where `run()` is the callback as it was.
//
// What this returns frees itself once it has run. The caller deletes it if the driver refuses the
// call, but not on an exception, after which the call may still reach the driver.
template <class Bracket, class... Parameters>
auto* wrap_one_shot(void (*&function)(Parameters...), void*& data, Bracket bracket) {
  struct Wrapped {
    void (*function)(Parameters...);
    void* data;
    Bracket bracket;
  };
  auto* wrapped = new Wrapped{function, data, std::move(bracket)};
  data = wrapped;
  function = [](Parameters... arguments) {
    std::tuple all(arguments...);
    void*& last = std::get<sizeof...(Parameters) - 1>(all);
    const std::unique_ptr<Wrapped> self(static_cast<Wrapped*>(last));
    last = self->data;
    self->bracket([&] { std::apply(self->function, all); });
  };
  return wrapped;
}

template <class Wrapped>
CUresult proceed_with(Call& call, Wrapped* wrapped) {
  const CUresult result = call.proceed();
  if (result != CUDA_SUCCESS) delete wrapped;
  return result;
}

}  // namespace cuguard
