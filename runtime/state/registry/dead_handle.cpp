#include "runtime/state/registry/dead_handle.hpp"

#include <fmt/core.h>

namespace cuguard {
namespace {

CUresult driver_error_for(const Record& record) {
  if (record.death.circumstance == with_green_context) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  const bool is_invalid_value = (record.kind >= Kind::graph && record.kind <= Kind::user_object) ||
                                record.kind == Kind::pool || record.kind == Kind::physical;
  return is_invalid_value ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
}

}  // namespace

Refusal refusal_of_dead(const Call& call, const Record& record) {
  const Death& death = record.death;
  std::string message = fmt::format("{} on {}, destroyed {} earlier", call.entry.name,
                                    record.name(), time_since(death.site));
  if (death.circumstance != nullptr) {
    message += fmt::format(" {}, by {}", death.circumstance, death.call);
  }
  Refusal refusal{{Check::use_after_destroy,
                   std::move(message),
                   "",
                   {{"destroyed", death.site}, {"created", record.created}}},
                  "used",
                  driver_error_for(record)};
  if (destroys(call.entry.effect)) {
    const bool is_release = record.kind == Kind::user_object;
    refusal.finding.check = is_release ? Check::user_object_over_release : Check::double_destroy;
    refusal.label = is_release ? "released" : "destroyed again";
  }
  if (death.circumstance == with_context) {
    refusal.finding.fix =
        destroys(call.entry.effect)
            ? "destroy the handle before its context is reset or destroyed, and not afterwards"
            : "make the handle again after a reset, or keep its context alive until its last use";
  } else if (record.kind == Kind::function) {
    refusal.finding.fix = "keep the module or library loaded until the function's last launch";
  }
  return refusal;
}

}  // namespace cuguard
