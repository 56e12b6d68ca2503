// Finishes the waits that a stream's destroy could not. One thread serves them all, and lives only
// while there are some.
#pragma once

#include "runtime/driver/cuda.hpp"
#include "runtime/state/order/stream_order.hpp"

namespace cuguard::stream_sync {

// Owns its stream or its event, and destroys it when the work is done.
struct UnfinishedWait {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUevent event = nullptr;
  Clock proof;

  CUresult query() const;
  void release() const;
};

void finish_in_background(const UnfinishedWait& wait);
// On return, no handle of that context is in use here.
void cancel_background_waits(CUcontext context);

}  // namespace cuguard::stream_sync
