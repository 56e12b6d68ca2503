// The steps that creating and destroying have in common for every kind of handle.
#pragma once

#include <absl/functional/function_ref.h>

#include "runtime/calls/call.hpp"
#include "runtime/registry/registry.hpp"

namespace cuguard {

using Initializer = absl::FunctionRef<void(Record&)>;

// Forwards a call that writes a new, empty object to `out`, and records it under `context`, which
// is null for a graph. One that lands on a quarantined address makes way for another: it is kept as
// the shell there if it `may_be_shell`, and is otherwise traded for its heap block.
CUresult create_handle(Call& call, Kind kind, void** out, CUcontext context, bool may_be_shell,
                       Initializer initialize);

// Retires the handle and forwards the call, or keeps the object as its own shell where
// `may_be_shell` says that nobody could tell. That is asked with the lock held.
CUresult destroy_handle(Call& call, Kind kind, void* handle,
                        absl::FunctionRef<bool(Record&)> may_be_shell);

// Ends a retirement that was begun before a driver call.
void settle_retirement(Ref retiring, bool freed);

bool is_quarantined(CUgraph graph);
// Keeps an empty graph as the shell at its address or, if that is not quarantined, destroys it.
bool set_graph_aside(CUgraph graph);

}  // namespace cuguard
