#pragma once

#include <filesystem>

#include "interpose/launcher/system.hpp"

namespace cuguard::launcher {

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(os::make_temporary_folder()) {}
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace cuguard::launcher
