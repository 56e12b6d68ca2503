#pragma once

#include <optional>
#include <span>
#include <string_view>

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
  graph_uses_freed,
  free_while_in_use,
  host_buffer_overwritten,
  wrong_context,
  device_fault,
  call_after_fork,
  call_after_shutdown,
  leak,
};

struct CheckSpec {
  Check check;
  std::string_view name;
  Severity severity;
  std::string_view meaning;
  std::string_view fix;
};

// In the order of the enumeration.
std::span<const CheckSpec> check_specs();
const CheckSpec& spec_of(Check check);
// Null for an unknown name.
const CheckSpec* find_check(std::string_view name);

std::string_view name_of(Severity severity);
std::optional<Severity> find_severity(std::string_view name);

}  // namespace cuguard
