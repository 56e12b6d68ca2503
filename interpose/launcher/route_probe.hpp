// Proof that calls are intercepted: a guarded copy of this command makes one harmless call by one
// route, and the library's own summary must count it exactly once.
#pragma once

#include <array>
#include <filesystem>
#include <string>

#include "interpose/launcher/system.hpp"

namespace cuguard::launcher {

inline const std::array route_names{"direct link", os::look_up_function_name, "cuGetProcAddress",
                                    "cuGetProcAddress_v2"};
inline constexpr const char* probe_subcommand = "probe-route";

struct RouteCheck {
  bool healthy = false;
  std::string state;
};

// Replaces the settings in this process's environment.
RouteCheck check_route(const std::filesystem::path& library, const std::string& route);

// The child's half. Returns its exit status.
int probe_route(const std::string& route);

}  // namespace cuguard::launcher
