#include "settings.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <optional>
#include <string>

#include "errors.hpp"

namespace fake {
namespace {

constexpr std::uint64_t most_devices = 64;

struct Fault {
  std::string name;
  std::uint64_t nth;
  bool and_later;
  CUresult code;
  // By thread, so that timing does not decide which call fails.
  std::map<std::uint64_t, std::uint64_t> calls;
};

char capital(char letter) {
  return static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
}

// Splits, dropping white space, letter case and empty parts.
std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else if (!std::isspace(static_cast<unsigned char>(letter))) {
      parts.back() += capital(letter);
    }
  }
  std::erase(parts, "");
  return parts;
}

std::vector<std::string> list_in(const char* variable) {
  const char* text = std::getenv(variable);
  return split(text ? text : "", ',');
}

std::optional<std::uint64_t> number_in(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

void complain(const char* variable, const char* expected) {
  std::fprintf(stderr, "fake CUDA driver: ignoring a bad value in %s: expected %s\n", variable,
               expected);
}

Settings read_settings() {
  Settings read{.limited = {false}};
  if (const auto values = list_in("FAKE_CUDA_DEVICES"); !values.empty()) {
    const auto count = number_in(values[0]);
    if (values.size() == 1 && count && *count <= most_devices) {
      read.limited.resize(*count);
    } else {
      complain("FAKE_CUDA_DEVICES", "a number from 0 to 64");
    }
  }
  const auto access = list_in("FAKE_CUDA_CONCURRENT_MANAGED_ACCESS");
  if (!std::ranges::all_of(access, [](auto& value) { return value == "0" || value == "1"; })) {
    complain("FAKE_CUDA_CONCURRENT_MANAGED_ACCESS", "0, 1 or a list such as 1,0");
  } else if (!access.empty()) {
    for (std::size_t device = 0; device < read.limited.size(); ++device) {
      read.limited[device] = access[std::min(device, access.size() - 1)] == "0";
      read.any_limited = read.any_limited || read.limited[device];
    }
  }
  read.launches_block = list_in("CUDA_LAUNCH_BLOCKING") == std::vector<std::string>{"1"};
  return read;
}

std::optional<Fault> parse_fault(const std::string& text) {
  auto fields = split(text, ':');
  if (fields.size() != 3) return std::nullopt;
  const bool and_later = fields[1].ends_with('+');
  if (and_later) fields[1].pop_back();
  const auto nth = number_in(fields[1]);
  auto code = error_named(fields[2]);
  if (const auto number = number_in(fields[2]); number && *number <= CUDA_ERROR_UNKNOWN) {
    code = static_cast<CUresult>(*number);
  }
  if (!nth || *nth == 0 || !code) return std::nullopt;
  return Fault{fields[0], *nth, and_later, *code};
}

std::vector<Fault> read_faults() {
  std::vector<Fault> faults;
  for (const std::string& text : list_in("FAKE_CUDA_FAIL")) {
    if (const auto fault = parse_fault(text)) {
      faults.push_back(*fault);
    } else {
      complain("FAKE_CUDA_FAIL", "NAME:N:CODE, such as cuMemAlloc:2:OUT_OF_MEMORY");
    }
  }
  return faults;
}

}  // namespace

const Settings& settings() {
  static const auto& read = *new Settings(read_settings());
  return read;
}

int driver_version() {
  static const int version = [] {
    const auto values = list_in("FAKE_CUDA_VERSION");
    const auto number = values.size() == 1 ? number_in(values[0]) : std::nullopt;
    if (number && *number <= INT_MAX) return static_cast<int>(*number);
    if (!values.empty()) complain("FAKE_CUDA_VERSION", "a number such as 13040");
    return 13000;
  }();
  return version;
}

CUresult injected_fault(const EntryPoint& entry) {
  static auto& faults = *new std::vector<Fault>(read_faults());
  CUresult result = CUDA_SUCCESS;
  for (Fault& fault : faults) {
    const auto is = [&](std::string_view name) {
      return std::ranges::equal(fault.name, name, {}, {}, capital);
    };
    if (!is("*") && !is(entry.name) && !is(entry.symbol)) continue;
    const std::uint64_t nth = ++fault.calls[this_thread().id];
    if (fault.and_later ? nth >= fault.nth : nth == fault.nth) result = fault.code;
  }
  return result;
}

}  // namespace fake
