// Every check, and every part of runtime/state that follows calls, in the order in which a call
// meets them on its way to the driver. It meets them in reverse on its way back.
#pragma once

#include <array>

#include "runtime/checks/callbacks/callbacks.hpp"
#include "runtime/checks/capture/capture.hpp"
#include "runtime/checks/device_fault/device_fault.hpp"
#include "runtime/checks/handles/handles.hpp"
#include "runtime/checks/leaks/leaks.hpp"
#include "runtime/checks/managed/managed.hpp"
#include "runtime/checks/memory/memory.hpp"
#include "runtime/checks/process/process.hpp"
#include "runtime/checks/stream_sync/stream_sync.hpp"
#include "runtime/checks/wrong_context/wrong_context.hpp"
#include "runtime/state/captures.hpp"
#include "runtime/state/contexts.hpp"
#include "runtime/state/driver_log.hpp"
#include "runtime/state/kernel_names.hpp"
#include "runtime/state/memory/graph_contents.hpp"
#include "runtime/state/order/streams.hpp"

namespace cuguard {

// clang-format off
inline constexpr std::array attendants{
    process::attend,
    handles::validate,
    callbacks::validate,
    stream_sync::attend,
    capture::attend,
    callbacks::attend,
    leaks::attend,
    wrong_context::attend,
    device_fault::attend,
    memory::validate,
    track_allocations,
    track_graph_contents,
    track_captures,
    track_stream_order,
    track_kernel_names,
    track_driver_log,
    track_contexts,
    // These three may call the driver several times, or stand in for it, so they come last.
    memory::attend,
    managed::attend,
    handles::attend,
};
// clang-format on

}  // namespace cuguard
