#include "runtime/base/os/environment.hpp"

#include <array>
#include <cstring>
#include <map>

#include "policy/log_path.hpp"
#include "runtime/base/locked.hpp"
#include "runtime/base/os/process.hpp"
#include "runtime/base/os/windows/injection.hpp"

namespace cuguard::os {
namespace {

// A child that was given an environment from scratch takes its parent's settings.
struct Inherited {
  std::vector<std::string> entries =
      read_variable(library_variable) ? std::vector<std::string>() : read_note_from_parent();
};

// Windows hands out only copies of values, so each distinct one is kept here for good.
struct Values : std::map<std::wstring, std::string, std::less<>> {};

const Values::value_type& keep(std::wstring_view value) {
  const Locked<Values> values;
  const auto known = values->find(value);
  return known != values->end() ? *known : *values->emplace(value, to_utf8(value)).first;
}

}  // namespace

std::vector<std::string> environment() {
  std::vector<std::string> entries = read_environment();
  for (const std::string& entry : process_state<Inherited>().entries) {
    if (is_setting(entry) && !read_variable(entry.substr(0, entry.find('=')))) {
      entries.push_back(entry);
    }
  }
  return entries;
}

const char* environment_variable(const char* name) {
  if (const auto value = read_variable(name)) return keep(to_wide(*value)).second.c_str();
  return find_variable(process_state<Inherited>().entries, name)
      .value_or(std::string_view())
      .data();
}

// Nothing announces a change, so it reads each time. `version_` points to the last value's UTF-16.
const char* WatchedVariable::value() {
  const KeepLastError last_error;
  std::array<wchar_t, 64> name{};
  std::copy_n(name_, std::min(std::strlen(name_), name.size() - 1), name.begin());
  std::array<wchar_t, 1024> buffer;
  const DWORD length = GetEnvironmentVariableW(name.data(), buffer.data(), buffer.size());
  if (length == 0 || length >= buffer.size()) return nullptr;
  if (version_ == 0 ||
      std::wcscmp(reinterpret_cast<const wchar_t*>(version_), buffer.data()) != 0) {
    const auto& [wide, text] = keep(buffer.data());
    version_ = reinterpret_cast<std::uintptr_t>(wide.c_str());
    value_ = text.c_str();
  }
  return value_;
}

}  // namespace cuguard::os
