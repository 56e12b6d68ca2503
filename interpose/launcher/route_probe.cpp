// The part of `cuguard doctor` that tries each route to the driver.
#include <fstream>

#include "interpose/launcher/commands.hpp"
#include "interpose/launcher/log_reader.hpp"
#include "policy/run_state.hpp"
#include "runtime/driver/cuda.hpp"

namespace cuguard::launcher {
namespace {

constexpr const char* probed_call = "cuStreamDestroy";
constexpr int status_not_bound = 10;
constexpr int status_no_resolver = 11;

std::uint64_t count_probed_calls(const std::filesystem::path& path) {
  std::uint64_t total = 0;
  std::ifstream log(path, std::ios::binary);
  read_log(log, [&](std::uint64_t, const LogLine& line) {
    if (const auto* summary = std::get_if<SummaryRecord>(&line)) {
      for (const auto& [name, count] : summary->calls) {
        if (name.starts_with(probed_call)) total += count;
      }
    }
  });
  return total;
}

}  // namespace

RouteCheck check_route(const std::filesystem::path& library, const std::string& route) {
  const os::TemporaryFolder folder;
  const std::filesystem::path log = folder.path / "probe.json";
  for (const SettingSpec& spec : setting_specs()) export_setting(spec.flag, std::nullopt);
  os::set_variable(run_state::variable, std::nullopt);
  export_setting("--log-file", literal_log_pattern(log));
  export_setting("--format", "json");
  export_setting("--print-level", "note");
  // As a program that is linked against the driver would, the probe starts with it loaded.
  const auto preload = os::variable("LD_PRELOAD");
  if (route == route_names[0]) {
    os::set_variable("LD_PRELOAD", preload.value_or("") + ":libcuda.so.1");
  }
  os::inject_into_programs(library);

  const auto [status, signal] =
      os::run_quietly({os::own_executable().string(), probe_subcommand, route});
  os::set_variable("LD_PRELOAD", preload);
  if (status == status_no_resolver) return {true, "not in this driver"};
  if (signal != 0) return {false, "the probe died of signal " + std::to_string(signal)};
  if (status != 0 && status != status_not_bound) {
    return {false, "the probe ended with status " + std::to_string(status)};
  }
  const std::uint64_t calls = count_probed_calls(log);
  if (calls == 1) return {true, "intercepted"};
  return {false, calls == 0 ? "not intercepted" : "intercepted more than once"};
}

int probe_route(const std::string& route) {
  const os::Driver driver;
  void* destroy = nullptr;
  if (route == route_names[0]) {
    destroy = driver.linked_stream_destroy();
  } else if (route == route_names[1]) {
    destroy = driver.look_up("cuStreamDestroy_v2");
  } else if (void* resolver = driver.look_up(route.c_str()); !resolver) {
    return status_no_resolver;
  } else if (route == route_names[2]) {
    reinterpret_cast<decltype(&cuGetProcAddress)>(resolver)(probed_call, &destroy, 11030, 0);
  } else {
    reinterpret_cast<decltype(&cuGetProcAddress_v2)>(resolver)(probed_call, &destroy, 12000, 0,
                                                               nullptr);
  }
  if (!destroy) return status_not_bound;
  // The driver rejects the null stream, and needs no device or context to do so.
  reinterpret_cast<decltype(&cuStreamDestroy_v2)>(destroy)(nullptr);
  return 0;
}

}  // namespace cuguard::launcher
