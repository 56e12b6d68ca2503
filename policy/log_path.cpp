#include "policy/log_path.hpp"

#include <algorithm>

namespace cuguard {
namespace {

std::string as_file_name(std::string_view value) {
  std::string name(value);
  const auto is_separator = [](char letter) { return letter == '/' || letter == '\\'; };
  std::ranges::replace_if(name, is_separator, '_');
  return name == ".." ? "__" : name;
}

}  // namespace

std::optional<std::string_view> find_variable(std::span<const std::string> environment,
                                              std::string_view name) {
  for (const std::string_view entry : environment) {
    if (entry.starts_with(name) && entry.substr(name.size()).starts_with('=')) {
      return entry.substr(name.size() + 1);
    }
  }
  return std::nullopt;
}

LogPath expand_log_path(std::string_view pattern, std::uint32_t pid,
                        std::span<const std::string> environment) {
  LogPath result;
  for (std::string_view rest = pattern; !rest.empty();) {
    std::size_t length = 2;
    if (rest[0] != '%') {
      result.path += rest[0];
      length = 1;
    } else if (rest.starts_with("%%")) {
      result.path += '%';
    } else if (rest.starts_with("%p")) {
      result.path += std::to_string(pid);
    } else {
      const std::size_t close = rest.find('}');
      if (!rest.starts_with("%q{") || close == rest.npos || close == 3) return {.malformed = true};
      const std::string_view name = rest.substr(3, close - 3);
      if (const auto value = find_variable(environment, name)) {
        result.path += rest.size() == pattern.size() ? std::string(*value) : as_file_name(*value);
      } else {
        result.unset_variable = name;
      }
      length = close + 1;
    }
    rest.remove_prefix(length);
  }
  return result;
}

}  // namespace cuguard
