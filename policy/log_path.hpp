#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace cuguard {

// The value of `name` among NAME=value entries.
std::optional<std::string_view> find_variable(std::span<const std::string> environment,
                                              std::string_view name);

struct LogPath {
  std::string path;
  bool malformed = false;
  std::string unset_variable;  // one that the pattern names and the environment lacks
};

// Expands %p, %q{VAR} and %%. A variable's value cannot lead out of the folder that the pattern
// names unless the pattern starts with it.
LogPath expand_log_path(std::string_view pattern, std::uint32_t pid,
                        std::span<const std::string> environment);

}  // namespace cuguard
