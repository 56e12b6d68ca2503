#include "runtime/base/settings.hpp"

#include <memory>

#include "runtime/base/os/environment.hpp"
#include "runtime/base/os/files.hpp"
#include "runtime/base/os/threads.hpp"
#include "runtime/base/race_detector.hpp"
#include "runtime/report/report.hpp"

namespace cuguard {

const detail::LoadedSettings& detail::load_settings() {
  const LoadedSettings* winner = loaded_settings;
  if (winner != nullptr) return *winner;
  const os::Undisturbed undisturbed;
  const HiddenFromRaceDetector hidden;
  const ParsedSettings parsed = parse_settings(os::environment());
  std::unique_ptr<LoadedSettings> fresh(
      new LoadedSettings{parsed.settings, os::working_directory()});
  if (!loaded_settings.compare_exchange_strong(winner, fresh.get())) return *winner;
  winner = fresh.release();
  // Only now, since the settings say where and how to write.
  for (const std::string& problem : parsed.problems) report_trouble(problem);
  return *winner;
}

std::string resolve_setting_path(const std::string& path) {
  return os::resolve_path(detail::load_settings().directory, path);
}

}  // namespace cuguard
