#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <system_error>

#include "tests/scenarios/os/os.hpp"

namespace scenarios::os {

void* open_library(const std::string& path) { return dlopen(path.c_str(), RTLD_NOW); }

// On WSL each of the driver's file names loads as a library of its own.
void* open_driver() {
  const char* name = std::getenv("SCENARIO_DRIVER");
  return open_library(name != nullptr ? name : "libcuda.so.1");
}

void close_library(void* library) { dlclose(library); }

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

std::string module_of(const void* address) {
  Dl_info info{};
  if (dladdr(address, &info) == 0) return {};
  const char* slash = std::strrchr(info.dli_fname, '/');
  return slash != nullptr ? slash + 1 : info.dli_fname;
}

void* map_pages(std::size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages != MAP_FAILED ? pages : nullptr;
}

void unmap_pages(void* pages, std::size_t bytes) { munmap(pages, bytes); }

// The kernel answers EFAULT where the program itself would get a signal.
bool is_readable(const void* address) {
  int ends[2];
  if (pipe(ends) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
  const bool readable = write(ends[1], address, 1) == 1;
  close(ends[0]);
  close(ends[1]);
  return readable;
}

}  // namespace scenarios::os
