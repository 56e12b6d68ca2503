#pragma once

namespace cuguard {

enum class Severity { note, warning, error };

enum class Check {
  stream_destroy_unsynchronized,
  stream_sync_timeout,
  double_destroy,
  use_after_destroy,
  capture_invalidated,
  capture_unjoined,
  capture_abandoned,
  destroy_during_capture,
  user_object_over_release,
  callback_after_unload,
  callback_calls_cuda,
  callback_stalled,
  teardown_after_shutdown,
  managed_access_while_busy,
  leak,
};

}  // namespace cuguard
