// The hooks that the routes hand out.
#pragma once

#include <array>
#include <vector>

#include "runtime/base/os/imports.hpp"
#include "runtime/driver/entry_point.hpp"

namespace cuguard {

// The newest CUDA version whose ABIs the table has been checked against.
constexpr int newest_known_version = 13050;

// One process can hold several functions for one entry point: on WSL, three loaders and the driver
// behind them. So each entry point has several hooks, each bound to one function.
constexpr std::size_t hooks_per_entry = 5;

enum class EntryId : std::uint16_t {
#define HOOK(symbol, ...) symbol,
#include "interpose/for_each_entry.inc"
  count
};
constexpr auto entry_count = static_cast<std::size_t>(EntryId::count);

extern const std::array<EntryPoint, entry_count> entry_points;

// A hook that leads to `function`. A hook comes back as it is.
void* hook_for(const EntryPoint& entry, void* function);
// Whether `function` is one of this entry point's hooks, or one of them leads to it.
bool has_hook(const EntryPoint& entry, const void* function);

// Puts hooks in place of the exports of a driver that has just been loaded, and returns them.
std::vector<os::Redirection> hook_driver(const os::Module& driver);

}  // namespace cuguard
