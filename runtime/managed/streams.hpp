// What the rest of the runtime asks the model, and tells it, about streams and contexts.
#pragma once

#include <optional>

#include "runtime/calls/call.hpp"
#include "runtime/state/stream_order.hpp"

namespace cuguard::managed {

// The stream's latest operation, unless the host has proof that it is done.
std::optional<CallSite> unsynchronized_work(CUstream stream);
// Take the proof before waiting for the stream, and have it accepted if the wait succeeds.
Clock proof_for(CUstream stream);
void accept(const Clock& proof);

void stream_destroyed(CUstream stream, const CallSite& site);
void context_ended(CUcontext context);
// The kernels that were launched can no longer be asked for their names.
void code_is_unloading();
// The model is about to lose sight of the program.
void open_everything();

}  // namespace cuguard::managed
