#include "interpose/launcher/diagnosis.hpp"

#include <algorithm>
#include <stdexcept>

#include "interpose/launcher/installation.hpp"
#include "interpose/launcher/programs.hpp"
#include "interpose/launcher/route_probe.hpp"
#include "runtime/cuda.hpp"

namespace cuguard::launcher {
namespace {

template <class Function, class... Arguments>
void call(const os::Driver& driver, const std::string& name, Arguments... arguments) {
  const auto function = reinterpret_cast<Function*>(driver.look_up(name.c_str()));
  if (!function) throw std::runtime_error("the driver has no " + name);
  const CUresult result = function(arguments...);
  if (result == CUDA_SUCCESS) return;
  const char* error = nullptr;
  if (void* get_name = driver.look_up("cuGetErrorName")) {
    reinterpret_cast<decltype(&cuGetErrorName)>(get_name)(result, &error);
  }
  throw std::runtime_error(name + " failed with " + (error ? error : std::to_string(result)));
}
#define CALL(function, ...) call<decltype(function)>(driver, #function, __VA_ARGS__)

void ask_driver(Diagnosis& diagnosis) {
  const os::Driver driver = load_driver();
  diagnosis.driver = {driver.path().string(), "unknown"};
  int version = 0;
  CALL(cuDriverGetVersion, &version);
  diagnosis.driver->cuda_version =
      std::to_string(version / 1000) + '.' + std::to_string(version % 1000 / 10);
  CALL(cuInit, 0U);
  int count = 0;
  CALL(cuDeviceGetCount, &count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    char name[256] = {};
    int concurrent = 0;
    CALL(cuDeviceGet, &device, ordinal);
    CALL(cuDeviceGetName, name, int{sizeof name - 1}, device);
    CALL(cuDeviceGetAttribute, &concurrent, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, device);
    diagnosis.devices.push_back({name, concurrent == 0});
  }
}

void advise_sync_mode(Diagnosis& diagnosis) {
  if (diagnosis.settings.emulate_limited_managed ||
      std::ranges::any_of(diagnosis.devices, &Diagnosis::Device::limited)) {
    diagnosis.sync_mode = 4;
    diagnosis.sync_mode_reason = "waits for a busy stream and says so; 3 waits silently";
  } else {
    diagnosis.sync_mode_reason =
        "no limited device was found; 1 finds the code that would crash on one";
  }
}

void check_routes(Diagnosis& diagnosis) {
  for (const char* route : route_names) {
    const RouteCheck check = check_route(diagnosis.library, route);
    diagnosis.routes.push_back({route, check.state});
    if (!check.healthy) {
      diagnosis.problems.push_back(std::string("calls through ") + route + " are not guarded");
    }
  }
}

}  // namespace

os::Driver load_driver() {
  try {
    return {};
  } catch (const std::runtime_error& error) {
    throw os::Failure("no CUDA driver (" + std::string(error.what()) +
                      "): " + os::platform().advice_without_driver);
  }
}

Diagnosis diagnose() {
  auto [settings, problems] = parse_settings(os::environment());
  Diagnosis diagnosis{.platform = os::platform(), .settings = settings, .problems = problems};
  try {
    ask_driver(diagnosis);
  } catch (const std::runtime_error& error) {
    diagnosis.problems.emplace_back(error.what());
  }
  advise_sync_mode(diagnosis);
  try {
    diagnosis.library = find_library().string();
    if (diagnosis.driver) check_routes(diagnosis);
  } catch (const std::runtime_error& error) {
    diagnosis.problems.emplace_back(error.what());
  }
  return diagnosis;
}

}  // namespace cuguard::launcher
