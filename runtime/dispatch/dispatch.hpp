// Where the hooks enter the runtime.
#pragma once

#include <span>

#include "runtime/driver/call.hpp"

namespace cuguard {

// Gives each entry point the steps that attend to it. Call it once, before any dispatch.
void build_pipelines(std::span<const EntryPoint> table, std::span<Pipeline> pipelines);

// Takes a call through its pipeline. `flags` are those of the process, the thread and the call.
CUresult dispatch(const EntryPoint& entry, void* function, void* const* arguments,
                  const os::Frame& hook, const Pipeline& pipeline, slow_path::Flags flags);

}  // namespace cuguard
