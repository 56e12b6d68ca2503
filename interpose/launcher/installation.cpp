#include "interpose/launcher/installation.hpp"

#include "interpose/launcher/programs.hpp"
#include "interpose/launcher/system.hpp"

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

}  // namespace cuguard::launcher
