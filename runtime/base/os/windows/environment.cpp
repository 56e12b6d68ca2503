#include "runtime/base/os/environment.hpp"

#include <set>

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
struct Values : std::set<std::string> {};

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
  if (const auto value = read_variable(name))
    return Locked<Values>()->insert(*value).first->c_str();
  return find_variable(process_state<Inherited>().entries, name)
      .value_or(std::string_view())
      .data();
}

// Windows announces no change, so the variable is read each time.
const char* WatchedVariable::value() {
  const KeepLastError last_error;
  return environment_variable(name_);
}

}  // namespace cuguard::os
