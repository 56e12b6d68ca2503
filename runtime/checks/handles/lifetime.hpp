// What creating and destroying have in common for every kind of handle.
#pragma once

#include <absl/functional/function_ref.h>

#include "runtime/driver/steps.hpp"
#include "runtime/state/registry/dead_handle.hpp"

namespace cuguard::handles {

void attend_to_streams_and_events(const Steps& steps);
void attend_to_graphs(const Steps& steps);
void attend_to_nodes(const Steps& steps);
void attend_to_user_objects(const Steps& steps);
void attend_to_resources(const Steps& steps);
void attend_to_physical_allocations(const Steps& steps);
void explain_failures(const Steps& steps);

// Proceeds with a call that writes a new, empty object to `out`, and records it. `context` is null
// for a graph. An object that lands on a quarantined address makes way for another: it stays there
// as the placeholder if it `may_be_placeholder`, and is otherwise traded for its heap block.
CUresult create_handle(Call& call, Kind kind, void** out, CUcontext context,
                       bool may_be_placeholder, absl::FunctionRef<void(Record&)> initialize);

// Retires the handle and proceeds, or keeps the object as its own placeholder where
// `may_be_placeholder`, which is asked with the lock held, says that nobody could tell.
CUresult destroy_handle(
    Call& call, Kind kind, void* handle,
    absl::FunctionRef<bool(Record&)> may_be_placeholder = [](Record&) { return false; });

// For a dead or retiring record: true if the driver cannot have reused its address for a handle
// whose creation was not seen.
bool is_certainly_gone(const Record& record);

// The driver has named this handle without saying whose it is, so it is not the dead one we knew.
void revive(Kind kind, const void* handle);

}  // namespace cuguard::handles
