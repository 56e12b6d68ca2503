// CUDA_PYTHON_STREAM_DESTROY_SYNC_MODE. Every wait here is a series of queries, so it can be cut
// short, and every query is made in relaxed mode, so it harms no capture.
#pragma once

#include <optional>

#include "runtime/calls/background_waits.hpp"

namespace cuguard {

struct SyncOutcome {
  CUresult error = CUDA_SUCCESS;  // met by the query or the wait
  std::optional<UnfinishedWait> unfinished;
};

// For a stream that is about to be destroyed.
SyncOutcome apply_sync_mode(CUstream stream);

// A capturing stream cannot be queried, so an event stands for the work queued before it begins or
// joins a capture. Null when there is no such work, or the sync mode would not ask.
CUevent mark_earlier_work(CUstream stream);

}  // namespace cuguard
