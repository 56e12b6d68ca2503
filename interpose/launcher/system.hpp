// What the command needs to know about the machine. Text is UTF-8 on every system.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace cuguard::launcher::os {

extern const char* const library_file_name;
extern const char* const executable_suffix;
extern const char* const look_up_function_name;

std::filesystem::path own_executable();
std::vector<std::string> arguments(int argc, char** argv);

std::optional<std::string> variable(const std::string& name);
// Removes the variable when there is no value.
void set_variable(const std::string& name, const std::optional<std::string>& value);
// Each as NAME=VALUE.
std::vector<std::string> environment();

// A new, empty folder that only this user can enter. It is removed with its contents.
struct TemporaryFolder {
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path;
};

// Whether standard output is a terminal that understands escape sequences.
bool output_is_terminal();

struct Platform {
  std::string name;  // Linux, WSL, Jetson or Windows
  std::string details;
  std::string advice_without_driver;
};
Platform platform();

// The CUDA driver, loaded as programs load it, and never unloaded.
class Driver {
 public:
  // Throws std::runtime_error with the loader's reason.
  Driver();

  std::filesystem::path path() const;
  void* look_up(const char* name) const;
  // The address to which a program linked against the driver binds cuStreamDestroy_v2.
  void* linked_stream_destroy() const;

 private:
  void* handle_;
};

}  // namespace cuguard::launcher::os
