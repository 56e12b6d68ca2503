#include "interpose/launcher/commands.hpp"

#include <algorithm>
#include <cstdio>

#include "interpose/launcher/system.hpp"
#include "policy/log_record.hpp"

namespace cuguard::launcher {

void complain(std::string_view message) {
  std::fputs(to_text(TroubleRecord{.message = std::string(message)}, false).c_str(), stderr);
}

const SettingSpec* find_setting(std::string_view flag) {
  const auto specs = setting_specs();
  const auto found = std::ranges::find(specs, flag, &SettingSpec::flag);
  return found == specs.end() ? nullptr : &*found;
}

void export_setting(std::string_view flag, const std::optional<std::string>& value) {
  os::set_variable(std::string(find_setting(flag)->variable), value);
}

std::string literal_log_pattern(const std::filesystem::path& path) {
  std::string pattern;
  for (const char letter : path.string()) pattern.append(letter == '%' ? 2 : 1, letter);
  return pattern;
}

}  // namespace cuguard::launcher
