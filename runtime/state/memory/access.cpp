#include "runtime/state/memory/access.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "runtime/driver/steps.hpp"
#include "runtime/state/memory/kernels.hpp"
#include "runtime/state/order/points.hpp"

namespace cuguard {

bool Operand::is_rubbish() const { return word != nullptr && word->holds_rubbish; }

std::string Operand::describe() const {
  return is_certain() ? fmt::format("a buffer of {}", call)
                      : fmt::format("argument {} of {}", word->argument + 1, kernel->name());
}

std::size_t least_size(const Call& call) {
  const Parameters& parameters = call.entry.parameters;
  const auto roles = std::span(parameters.roles).first(parameters.count);
  // Copies of boxes, to arrays and in batches have several sizes, or none.
  if (std::ranges::count(roles, Role::size) != 1 || parameters.has(Role::addresses) ||
      !parameters.has(Role::address))
    return 1;
  const std::size_t element = is_entry_of<cuMemsetD32_v2, cuMemsetD32Async>(call.entry)   ? 4
                              : is_entry_of<cuMemsetD16_v2, cuMemsetD16Async>(call.entry) ? 2
                                                                                          : 1;
  return element * call.first<std::size_t>(Role::size);
}

void add_access(Accesses& accesses, const Access& access) {
  for (Access& earlier : accesses) {
    if (earlier.point.stream != access.point.stream) continue;
    if (earlier.point.number < access.point.number) earlier = access;
    return;
  }
  // A program may go through any number of streams.
  if (accesses.size() >= 4 && accesses.size() == accesses.capacity()) {
    std::erase_if(accesses, [](const Access& each) { return is_finished(each.point); });
    accesses.reserve(2 * accesses.size());
  }
  accesses.push_back(access);
}

}  // namespace cuguard
