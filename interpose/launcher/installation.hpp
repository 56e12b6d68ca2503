// The command's other files, found from its own place: in a build folder or under any prefix.
#pragma once

#include <filesystem>

namespace cuguard::launcher {

// Both throw os::Failure, saying where they looked.
std::filesystem::path find_library();
std::filesystem::path find_scenario_runner();

}  // namespace cuguard::launcher
