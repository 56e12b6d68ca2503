#pragma once

#include <optional>

#include "runtime/driver/steps.hpp"
#include "runtime/state/order/device_model.hpp"

namespace cuguard::managed {

void attend_to_healing(const Steps& steps);
void attend_to_queries(const Steps& steps);
void attend_to_transfers(const Steps& steps);

std::optional<Allocation> allocation_at(std::uintptr_t address);
std::optional<Allocation> emulated_allocation_at(std::uintptr_t address);

}  // namespace cuguard::managed
