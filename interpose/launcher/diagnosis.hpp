// What `cuguard doctor` finds out.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "interpose/launcher/system.hpp"
#include "policy/settings.hpp"

namespace cuguard::launcher {

struct Diagnosis {
  struct Driver {
    std::string path;
    std::string cuda_version;
  };
  struct Device {
    std::string name;
    bool limited = false;
  };
  struct Route {
    std::string name;
    std::string state;
  };

  std::string library;
  os::Platform platform;
  std::optional<Driver> driver;
  std::vector<Device> devices;
  int sync_mode = 0;
  std::string sync_mode_reason;
  std::vector<Route> routes;
  Settings settings;
  std::vector<std::string> problems;
};

// Throws os::Failure, with advice for this platform.
os::Driver load_driver();

// Spoils this process's environment for other uses.
Diagnosis diagnose();

}  // namespace cuguard::launcher
