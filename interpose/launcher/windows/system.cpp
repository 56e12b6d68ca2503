#include "interpose/launcher/system.hpp"

#include <fmt/format.h>
#include <random>
#include <stdexcept>

#include "runtime/base/os/windows/pe.hpp"

extern "C" NTSYSAPI NTSTATUS NTAPI RtlGetVersion(OSVERSIONINFOW*);

namespace cuguard::launcher::os {
namespace fs = std::filesystem;
namespace windows = cuguard::os;

const char* const library_file_name = "cuguard.dll";
const char* const executable_suffix = ".exe";
const char* const look_up_function_name = "GetProcAddress";

fs::path own_executable() { return windows::file_name_of(nullptr); }

std::optional<std::string> variable(const std::string& name) {
  return windows::read_variable(name);
}

void set_variable(const std::string& name, const std::optional<std::string>& value) {
  const std::wstring text = windows::to_wide(value.value_or(""));
  const bool done = SetEnvironmentVariableW(windows::to_wide(name).c_str(),
                                            value ? text.c_str() : nullptr) != FALSE;
  if (!done && value) throw std::system_error(windows::last_error(), "cannot set " + name);
}

std::vector<std::string> environment() { return windows::read_environment(); }

// It inherits the permissions of the temporary folder, of which each user has their own.
TemporaryFolder::TemporaryFolder() {
  std::random_device random;
  do {
    path = fs::temp_directory_path() / fmt::format("cuguard-run-{:08x}", random());
  } while (!fs::create_directory(path));
}

bool output_is_terminal() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_OUTPUT_HANDLE), &mode) != FALSE &&
         (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

Platform platform() {
  OSVERSIONINFOW version{.dwOSVersionInfoSize = sizeof version};
  RtlGetVersion(&version);  // GetVersionEx answers as the program's manifest asks it to
  return {"Windows",
          fmt::format("version {}.{}.{}, x86_64", version.dwMajorVersion, version.dwMinorVersion,
                      version.dwBuildNumber),
          "install NVIDIA's driver, which puts nvcuda.dll in System32"};
}

Driver::Driver() : handle_(LoadLibraryA(windows::driver_file_name)) {
  if (handle_ != nullptr) return;
  const std::string cause = windows::last_error().message();
  throw std::runtime_error(fmt::format("{}: {}", windows::driver_file_name, cause));
}

fs::path Driver::path() const { return windows::file_name_of(static_cast<HMODULE>(handle_)); }

void* Driver::look_up(const char* name) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name));
}

// An import cannot be weak, so this reads the export table, as the loader does to bind one.
void* Driver::linked_stream_destroy() const {
  return windows::Image{reinterpret_cast<std::uintptr_t>(handle_)}.exported("cuStreamDestroy_v2");
}

}  // namespace cuguard::launcher::os
