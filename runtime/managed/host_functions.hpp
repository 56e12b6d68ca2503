// A host function proves the work before it done, and holds back the work after it.
#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard::managed {

// Both forward the call, whose arguments these are.
CUresult enqueue_host_function(Call& call, CUhostFn& function, void*& data);
CUresult enqueue_host_function(Call& call, CUstreamCallback& function, void*& data);

// Whether this thread is in a host function that the model has made way for. Async-signal-safe.
bool in_modelled_host_function();

}  // namespace cuguard::managed
