// cuguard doctor. The diagnosis is the object that --format json prints; the text is made from it.
#include <iomanip>
#include <iostream>

#include <nlohmann/json.hpp>

#include "interpose/launcher/commands.hpp"
#include "policy/text.hpp"
#include "runtime/driver/cuda.hpp"

namespace cuguard::launcher {
namespace {

using Json = nlohmann::ordered_json;

os::Driver load_driver() {
  try {
    return {};
  } catch (const std::runtime_error& error) {
    throw os::Failure("no CUDA driver (" + std::string(error.what()) +
                      "): " + os::platform().advice_without_driver);
  }
}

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

void ask_driver(Json& diagnosis) {
  const os::Driver driver = load_driver();
  diagnosis["driver"] = {{"path", driver.path().string()}, {"cuda_version", "unknown"}};
  int version = 0;
  CALL(cuDriverGetVersion, &version);
  diagnosis["driver"]["cuda_version"] =
      std::to_string(version / 1000) + '.' + std::to_string(version % 1000 / 10);
  if (version < 12040) {
    diagnosis["limits"] +=
        "before CUDA 12.4 the driver gives no layout of a kernel's arguments, so "
        "the memory checks see only copies, sets, events and code";
  }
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
    diagnosis["devices"].push_back({{"name", name}, {"limited", concurrent == 0}});
  }
}

void advise_sync_mode(Json& diagnosis, const Settings& settings) {
  bool limited = settings.emulate_limited_managed;
  for (const Json& device : diagnosis["devices"]) limited |= device["limited"].get<bool>();
  diagnosis["sync_mode"] = {
      {"use", limited ? 4 : 0},
      {"reason", limited
                     ? "waits for a busy stream and says so; 3 waits silently"
                     : "no limited device was found; 1 finds the code that would crash on one"}};
}

void check_routes(Json& diagnosis) {
  const std::filesystem::path library = find_library();
  diagnosis["library"] = library.string();
  if (diagnosis["driver"].is_null()) return;
  for (const std::string route : route_names) {
    const RouteCheck check = check_route(library, route);
    diagnosis["routes"][route] = check.state;
    if (!check.healthy) diagnosis["problems"] += "calls through " + route + " are not guarded";
  }
}

Json diagnose() {
  const auto [settings, problems] = parse_settings(os::environment());
  const os::Platform platform = os::platform();
  Json diagnosis = {{"cuguard", CUGUARD_VERSION},
                    {"library", ""},
                    {"platform", {{"name", platform.name}, {"details", platform.details}}},
                    {"driver", nullptr},
                    {"devices", Json::array()},
                    {"sync_mode", nullptr},
                    {"routes", Json::object()},
                    {"settings", Json::object()},
                    {"limits", Json::array()},
                    {"problems", problems}};
  for (const auto step : {ask_driver, check_routes}) {
    try {
      step(diagnosis);
    } catch (const std::runtime_error& error) {
      diagnosis["problems"] += error.what();
    }
  }
  advise_sync_mode(diagnosis, settings);
  for (const SettingSpec& spec : setting_specs()) {
    diagnosis["settings"][std::string(spec.variable)] = spec.show(settings);
  }
  return diagnosis;
}

void print_row(const std::string& label, const std::string& value, int width = 12) {
  std::cout << std::left << std::setw(width) << label << printable(value) << '\n';
}

void print_item(const std::string& name, const std::string& value) {
  print_row("  " + name, value, 42);
}

void print_text(const Json& diagnosis) {
  const auto text = [&](const std::string& pointer) {
    return diagnosis.value(Json::json_pointer(pointer), "");
  };
  print_row("cuguard", CUGUARD_VERSION);
  print_row("library", text("/library").empty() ? "not found" : text("/library"));
  print_row("platform", text("/platform/name") + " (" + text("/platform/details") + ")");
  print_row("driver", diagnosis["driver"].is_null()
                          ? "not found"
                          : text("/driver/path") + " (CUDA " + text("/driver/cuda_version") + ")");
  for (const auto& [ordinal, device] : diagnosis["devices"].items()) {
    const char* kind = device["limited"] ? "limited (no concurrent managed access)" : "not limited";
    print_row("device " + ordinal, device.value("name", "") + ": " + kind);
  }
  if (!diagnosis["devices"].empty()) {
    print_row("sync mode",
              "use " + diagnosis["sync_mode"]["use"].dump() + ": " + text("/sync_mode/reason"));
  }
  for (const Json& limit : diagnosis["limits"]) print_row("limit", limit);
  if (!diagnosis["routes"].empty()) std::cout << "\nroutes\n";
  for (const auto& [name, state] : diagnosis["routes"].items()) print_item(name, state);
  std::cout << "\nsettings\n";
  for (const SettingSpec& spec : setting_specs()) {
    const std::string name(spec.variable);
    const std::string value = text("/settings/" + name);
    const char* remark = value.empty() ? "unset" : value == spec.show({}) ? " (default)" : "";
    print_item(name, value + remark);
  }
  std::cout << (diagnosis["problems"].empty() ? "\nno problems found\n" : "\n");
  for (const Json& problem : diagnosis["problems"]) print_row("problem", problem);
}

}  // namespace

int doctor(bool as_json) {
  const Json diagnosis = diagnose();
  if (as_json) {
    std::cout << diagnosis.dump(2, ' ', true, Json::error_handler_t::replace) << '\n';
  } else {
    print_text(diagnosis);
  }
  return diagnosis["problems"].empty() ? 0 : 1;
}

void self_test() {
  load_driver();
  os::become({find_scenario_runner().string(), "--self-test", "--library",
              os::injectable_path(find_library()).string()});
}

}  // namespace cuguard::launcher
