#include "policy/sync_mode.hpp"

namespace cuguard {

SyncPlan plan_stream_destroy(int sync_mode, bool device_is_limited) {
  if (!device_is_limited) return {.warn = sync_mode == 1};
  return {.warn = sync_mode == 1 || sync_mode == 2 || sync_mode == 4, .wait = sync_mode >= 3};
}

}  // namespace cuguard
