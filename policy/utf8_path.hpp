#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace cuguard {

// On Windows a path made from plain text would take each byte for a letter.
inline std::filesystem::path utf8_path(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}

}  // namespace cuguard
