#include "interpose/launcher/commands.hpp"

#include <algorithm>
#include <cstdio>

#include "policy/log_record.hpp"

namespace cuguard::launcher {
namespace {
namespace fs = std::filesystem;

// `installed` is under the prefix, as in packaging/CMakeLists.txt; `built` under the build folder.
// The zip for Windows has everything in one folder.
fs::path find(const std::string& name, const char* installed, const char* built) {
  const fs::path here = os::own_executable().parent_path();
  const fs::path places[] = {here / built, here.parent_path() / installed, here};
  for (const fs::path& place : places) {
    if (fs::is_regular_file(place / name)) return place / name;
  }
  throw os::Failure("cannot find " + name + " in " + places[0].string() + " or " +
                    places[1].string());
}

}  // namespace

fs::path find_library() { return find(os::library_file_name, "lib", ""); }

fs::path find_scenario_runner() {
  return find(std::string("cuguard-scenarios") + os::executable_suffix, "libexec/cuguard", "tests");
}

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

std::string literal_log_pattern(const fs::path& path) {
  std::string pattern;
  for (const char letter : path.string()) pattern.append(letter == '%' ? 2 : 1, letter);
  return pattern;
}

}  // namespace cuguard::launcher
