#include "interpose/launcher/system.hpp"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

// Weak, so that the command starts without a driver, and null unless it starts with one. The loader
// binds it like any direct call.
extern "C" [[gnu::weak]] int cuStreamDestroy_v2(void* stream);

namespace cuguard::launcher::os {
namespace fs = std::filesystem;

const char* const library_file_name = "libcuguard.so";
const char* const executable_suffix = "";
const char* const look_up_function_name = "dlsym";

fs::path own_executable() { return fs::read_symlink("/proc/self/exe"); }

std::vector<std::string> arguments(int argc, char** argv) { return {argv + 1, argv + argc}; }

std::optional<std::string> variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value ? std::optional<std::string>(value) : std::nullopt;
}

void set_variable(const std::string& name, const std::optional<std::string>& value) {
  if ((value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str())) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot set " + name);
  }
}

std::vector<std::string> environment() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry; ++entry) entries.emplace_back(*entry);
  return entries;
}

TemporaryFolder::TemporaryFolder() {
  const std::string parent = variable("TMPDIR").value_or("");
  // The dot keeps it from a job's `rm -r "$TMPDIR"/*`.
  std::string name = fs::absolute(parent.empty() ? "/tmp" : parent) / ".cuguard-run-XXXXXX";
  if (!mkdtemp(name.data())) {
    throw std::system_error(errno, std::generic_category(),
                            "cannot make " + name + " (set TMPDIR to a writable folder)");
  }
  path = name;
}

bool output_is_terminal() { return isatty(STDOUT_FILENO) == 1; }

Platform platform() {
  utsname kernel{};
  uname(&kernel);
  const std::string release = kernel.release;
  const std::string details =
      "kernel " + release + ", " + kernel.machine + ", glibc " + gnu_get_libc_version();
  // The files tell a custom kernel apart, the kernel's name a container that lacks the files.
  if (access("/dev/dxg", F_OK) == 0 || release.find("microsoft") != std::string::npos) {
    return {"WSL", details,
            "install NVIDIA's driver on Windows, not inside WSL; it appears in /usr/lib/wsl/lib"};
  }
  if (access("/etc/nv_tegra_release", F_OK) == 0 || release.find("tegra") != std::string::npos) {
    return {"Jetson", details,
            "the driver comes with JetPack; start a container with --runtime nvidia"};
  }
  return {"Linux", details,
          "install NVIDIA's driver, or add its folder to LD_LIBRARY_PATH; start a container with "
          "--gpus all"};
}

Driver::Driver() : handle_(dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL)) {
  if (!handle_) throw std::runtime_error(dlerror());
}

fs::path Driver::path() const {
  link_map* module = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&module));
  return fs::weakly_canonical(module->l_name);
}

void* Driver::look_up(const char* name) const { return dlsym(handle_, name); }

void* Driver::linked_stream_destroy() const { return reinterpret_cast<void*>(&cuStreamDestroy_v2); }

}  // namespace cuguard::launcher::os
