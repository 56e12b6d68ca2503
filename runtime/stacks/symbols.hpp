// Names for addresses. They are read from a module's file, so a module need not stay loaded.
#pragma once

#include <cxxabi.h>

#include <array>
#include <map>
#include <memory>

#include "policy/log_record.hpp"
#include "runtime/base/os/modules.hpp"

namespace cuguard::os {

struct ModuleFile {
  std::string path;                      // absolute
  std::array<std::uint64_t, 4> stamp{};  // tells this file from a later one at the same path

  auto operator<=>(const ModuleFile&) const = default;
};

ModuleFile file_of(const Module& module);

// A name that is not mangled comes back as it is, and null as "".
inline std::string demangle(const char* name) {
  if (name == nullptr) return "";
  // ".cold", ".isra.0" and the like name a compiler's copies of one function.
  const std::string_view whole = name;
  std::string plain(whole.substr(0, whole.find('.', 1)));
  if (!plain.starts_with("_Z")) return plain;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(plain.c_str(), nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : plain;
}

// "fill" for the mangled name of `void ops::fill<float>(float*)`. A framework's kernel has
// thousands of characters in its template arguments.
inline std::string short_name(const char* mangled) {
  std::string outside;
  int depth = 0;
  for (const char letter : demangle(mangled)) {
    if (letter == '<' || letter == '(') ++depth;
    if (depth == 0) outside += letter;
    if (letter == '>' || letter == ')') --depth;
  }
  return outside.substr(outside.find_last_of(" :") + 1);
}

// For one thread at a time. It keeps what it has read of each file, and leaves none open.
class Symbolizer {
 public:
  // One frame, or several where calls were inlined, innermost first. Functions are demangled.
  std::vector<FrameRecord> frames_at(const ModuleFile& file, std::uint64_t offset);

 private:
  std::map<ModuleFile, void*> readers_;
};

}  // namespace cuguard::os
