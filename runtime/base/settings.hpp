#pragma once

#include <atomic>
#include <string>

#include "policy/verdict.hpp"

namespace cuguard {
namespace detail {

struct LoadedSettings {
  Settings settings;
  std::vector<std::string> problems;
  std::string directory;
};

inline constinit std::atomic<const LoadedSettings*> loaded_settings{nullptr};
[[gnu::cold, gnu::noinline]] const LoadedSettings& load_settings();

}  // namespace detail

// Null before the first call of settings(). Async-signal-safe.
inline const Settings* existing_settings() {
  const auto* loaded = detail::loaded_settings.load(std::memory_order_acquire);
  return loaded != nullptr ? &loaded->settings : nullptr;
}

// Read from the environment on first use. A forked child keeps its parent's.
inline const Settings& settings() {
  const Settings* existing = existing_settings();
  return existing != nullptr ? *existing : detail::load_settings().settings;
}

// What was wrong with the variables.
inline const std::vector<std::string>& setting_problems() {
  return detail::load_settings().problems;
}

inline bool takes_precautions() { return allows_precautions(settings()); }

// A path from the settings, made independent of where the host goes later.
std::string resolve_setting_path(const std::string& path);

}  // namespace cuguard
