// `full`: free-while-in-use for the driver's frees that wait for nothing.
#include <fmt/core.h>

#include "runtime/checks/memory/parts.hpp"
#include "runtime/state/order/points.hpp"
#include "runtime/state/order/streams.hpp"

namespace cuguard::memory {
namespace {

using Obstacle = std::optional<std::string>;

// The last uses of the range, on each stream, that `is_ordered` does not cover.
Accesses unordered_uses(os::AddressRange range, absl::FunctionRef<bool(Point)> is_ordered) {
  Accesses unordered;
  const auto consider = [&](const Access& access) {
    if (!access.operand.is_rubbish() && !is_ordered(access.point)) add_access(unordered, access);
  };
  Locked<Memory>()->extents.for_each(range, [&](const Extent& extent) {
    std::ranges::for_each(extent.accesses, consider);
    std::ranges::for_each(extent.inherited, consider);
  });
  return unordered;
}

// `add_order` makes the free come after a use. `protection` says so.
void report_racing_free(const Call& call, const Resource& freed, const Accesses& uses,
                        absl::FunctionRef<Obstacle(Point)> add_order, const char* protection) {
  if (uses.empty()) return;
  const Access* shown = &uses.front();
  Obstacle obstacle;
  for (const Access& use : uses) {
    if (use.operand.is_certain()) shown = &use;
    if (takes_precautions() && !obstacle) obstacle = add_order(use.point);
  }
  report({Check::free_while_in_use,
          fmt::format("{} was {} by {} with no order after its use on {}", freed.name(),
                      freed.ending(), call.entry.name, stream_name(shown->point.stream)),
          "call passed to the driver" + (obstacle ? "; it could not wait: " + *obstacle : ""),
          {{freed.ending(), CallSite::now()},
           {"used as " + shown->operand.describe(), shown->site},
           {"allocated", freed.created}},
          shown->operand.is_certain() ? Severity::error : Severity::warning,
          obstacle ? "" : protection});
}

void check_free_in_stream(Call& call, CUdeviceptr address) {
  const ResourcePtr freed = Locked<Memory>()->live_allocation_beginning_at(address);
  CUstream stream = call.stream();
  if (freed == nullptr || is_captured(stream)) return;
  const StreamId id = id_of(stream);
  const Accesses uses =
      unordered_uses(freed->range, [&](Point use) { return will_follow(id, use); });
  report_racing_free(
      call, *freed, uses, [&](Point use) { return make_stream_wait(stream, use); },
      "the free was made to follow that work");
}

void check_immediate_free(Call& call, const Resource& freed, os::AddressRange range) {
  report_racing_free(call, freed, unordered_uses(range, is_finished), make_host_wait,
                     "the call waited for that work first");
}

void check_unmap(Call& call, CUdeviceptr address, std::size_t size) {
  if (const ResourcePtr first = Locked<Memory>()->live_allocation_beginning_at(address)) {
    check_immediate_free(call, *first, {address, address + size});
  }
}

// cuMemFree waits for all work, unless the memory is from a pool.
void check_free(Call& call, CUdeviceptr address) {
  const ResourcePtr freed = Locked<Memory>()->live_allocation_beginning_at(address);
  if (freed != nullptr && freed->type == Resource::Type::pool)
    check_immediate_free(call, *freed, freed->range);
}

}  // namespace

void validate_frees(const Steps& steps) {
  steps.before<check_free_in_stream, cuMemFreeAsync>();
  steps.before<check_unmap, cuMemUnmap>();
  steps.before<check_free, cuMemFree_v2>();
}

}  // namespace cuguard::memory
