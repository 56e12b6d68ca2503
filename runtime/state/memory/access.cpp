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
  if (is_entry_of<cuMemsetD32Async>(call.entry)) return 4 * call.first<std::size_t>(Role::size);
  if (is_entry_of<cuMemsetD16Async>(call.entry)) return 2 * call.first<std::size_t>(Role::size);
  const bool is_linear =
      is_entry_of<cuMemsetD8Async, cuMemcpyAsync, cuMemcpyPeerAsync, cuMemcpyHtoDAsync_v2,
                  cuMemcpyDtoHAsync_v2, cuMemcpyDtoDAsync_v2>(call.entry);
  return is_linear ? call.first<std::size_t>(Role::size) : 1;
}

void add_access(Accesses& accesses, const Access& access) {
  for (Access& earlier : accesses) {
    if (earlier.point.stream != access.point.stream) continue;
    if (earlier.point.number < access.point.number) earlier = access;
    return;
  }
  // A program may go through any number of streams.
  if (accesses.size() >= 4 && accesses.size() == accesses.capacity()) {
    const auto finished = [](const Access& each) { return is_finished(each.point); };
    accesses.erase(std::remove_if(accesses.begin(), accesses.end(), finished), accesses.end());
    accesses.reserve(2 * accesses.size());
  }
  accesses.push_back(access);
}

}  // namespace cuguard
