#include "runtime/stacks/symbols.hpp"

#include <backtrace.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <span>

#include "runtime/base/os/files.hpp"

namespace cuguard::os {
namespace {

constinit thread_local bool list_one_module = false;

decltype(ModuleFile::stamp) stamp_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || access(path.c_str(), R_OK) != 0) return {};
  return {status.st_ino, static_cast<std::uint64_t>(status.st_size),
          static_cast<std::uint64_t>(status.st_mtim.tv_sec),
          static_cast<std::uint64_t>(status.st_mtim.tv_nsec)};
}

// Unlike the loader's name for a module, the kernel's is absolute and says if the file has gone.
std::string mapped_path(std::uintptr_t address) {
  std::string maps;
  if (read_file("/proc/self/maps", 64 << 20, maps)) return "";
  for (std::size_t start = 0; start < maps.size();) {
    const std::size_t end = std::min(maps.find('\n', start), maps.size());
    const std::string_view line(&maps[start], end - start);
    char* dash = nullptr;
    const bool holds_address = std::strtoull(&maps[start], &dash, 16) <= address &&
                               address < std::strtoull(dash + 1, nullptr, 16);
    if (holds_address) return std::string(line.substr(std::min(line.find('/'), line.size())));
    start = end + 1;
  }
  return "";
}

// The strings are libbacktrace's own, so the callbacks need not allocate, and cannot throw into C.
struct Lookup {
  struct Line {
    const char* function;
    const char* file;
    int number;
  };
  std::array<Line, 24> lines{};
  std::size_t count = 0;
  const char* symbol = nullptr;
};

void ignore_error(void*, const char*, int) {}

Lookup look_up(backtrace_state* reader, std::uintptr_t offset) {
  Lookup lookup;
  const auto add_line = [](void* data, std::uintptr_t, const char* file, int line,
                           const char* function) {
    Lookup& found = *static_cast<Lookup*>(data);
    if (found.count == found.lines.size()) --found.count;  // the outermost must be kept
    found.lines[found.count++] = {function, file, line};
    return 0;
  };
  const auto add_symbol = [](void* data, std::uintptr_t, const char* name, std::uintptr_t,
                             std::uintptr_t) { static_cast<Lookup*>(data)->symbol = name; };
  list_one_module = true;
  backtrace_pcinfo(reader, offset, add_line, ignore_error, &lookup);
  backtrace_syminfo(reader, offset, add_symbol, ignore_error, &lookup);
  list_one_module = false;
  return lookup;
}

}  // namespace

ModuleFile file_of(const Module& module) {
  constexpr std::string_view deleted = " (deleted)";
  const std::string path = mapped_path(module.begin);
  if (path.ends_with(deleted)) return {path.substr(0, path.size() - deleted.size())};
  if (path.empty()) return {*module.path == '\0' ? program_invocation_name : module.path};
  return {path, stamp_of(path)};
}

std::vector<FrameRecord> Symbolizer::frames_at(const ModuleFile& file, std::uint64_t offset) {
  auto& [known_file, reader] = *readers_.try_emplace(file).first;
  Lookup lookup;
  if (file.stamp != ModuleFile{}.stamp && file.stamp == stamp_of(file.path)) {
    if (reader == nullptr) {
      reader = backtrace_create_state(known_file.path.c_str(), 0, ignore_error, nullptr);
    }
    if (reader != nullptr) lookup = look_up(static_cast<backtrace_state*>(reader), offset);
  }
  lookup.count = std::max<std::size_t>(lookup.count, 1);
  // Debug information may hold a bare name where the symbol table has the qualified one.
  const char*& outermost = lookup.lines[lookup.count - 1].function;
  if (outermost == nullptr ||
      (lookup.symbol != nullptr && std::string_view(lookup.symbol).starts_with("_Z"))) {
    outermost = lookup.symbol;
  }
  std::vector<FrameRecord> frames;
  for (const auto& line : std::span(lookup.lines).first(lookup.count)) {
    frames.push_back({.function = demangle(line.function),
                      .file = line.file == nullptr ? "" : line.file,
                      .line = static_cast<std::uint32_t>(line.number),
                      .module = file.path,
                      .offset = offset});
  }
  return frames;
}

}  // namespace cuguard::os

// The linker sends this library's calls of dl_iterate_phdr here. libbacktrace would read every
// loaded module at once, and never free them. Told of a single nameless module at address 0, it
// reads just the file that it was given, and takes offsets into it.
using Visitor = int (*)(dl_phdr_info*, std::size_t, void*);
extern "C" int __real_dl_iterate_phdr(Visitor visit, void* data);
extern "C" int __wrap_dl_iterate_phdr(Visitor visit, void* data) {
  if (!cuguard::os::list_one_module) return __real_dl_iterate_phdr(visit, data);
  dl_phdr_info only{.dlpi_addr = 0, .dlpi_name = ""};
  return visit(&only, sizeof only, data);
}
