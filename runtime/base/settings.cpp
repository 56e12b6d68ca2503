#include "runtime/base/settings.hpp"

#include <memory>

#include "runtime/base/os/environment.hpp"
#include "runtime/base/os/files.hpp"
#include "runtime/base/os/threads.hpp"
#include "runtime/base/race_detector.hpp"

namespace cuguard {

const detail::LoadedSettings& detail::load_settings() {
  const LoadedSettings* winner = loaded_settings;
  if (winner != nullptr) return *winner;
  const os::Undisturbed undisturbed;
  const HiddenFromRaceDetector hidden;
  const ParsedSettings parsed = parse_settings(os::environment());
  std::unique_ptr<LoadedSettings> fresh(
      new LoadedSettings{parsed.settings, parsed.problems, os::working_directory()});
  return loaded_settings.compare_exchange_strong(winner, fresh.get()) ? *fresh.release() : *winner;
}

std::string resolve_setting_path(const std::string& path) {
  return os::resolve_path(detail::load_settings().directory, path);
}

}  // namespace cuguard
