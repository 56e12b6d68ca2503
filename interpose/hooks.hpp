// The hooks that the routes hand out.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "runtime/calls/entry_point.hpp"

namespace cuguard {

// The newest CUDA version whose ABIs the table has been checked against.
constexpr int newest_known_version = 13050;

// One process can hold several functions for one entry point: on WSL, three loaders and the driver
// behind them. So each entry point has several hooks, each bound for good to one function. The
// first is the exported one, and finds its function when it is first called.
constexpr std::size_t hooks_per_entry = 6;

enum class EntryId : std::uint16_t {
#define HOOK(symbol, ...) symbol,
#include "interpose/for_each_entry.inc"
  count
};
constexpr auto entry_count = static_cast<std::size_t>(EntryId::count);

extern const std::array<EntryPoint, entry_count> entry_points;

// A hook that leads to `function`. A hook, or null, comes back as it is.
void* hook_for(const EntryPoint& entry, void* function);

}  // namespace cuguard
