#include <cxxabi.h>

#include <cstdlib>
#include <memory>

#include "runtime/stacks/symbols.hpp"

namespace cuguard::os {

std::string demangle(const char* name) {
  if (name == nullptr) return "";
  // ".cold", ".isra.0" and the like name a compiler's copies of one function.
  const std::string_view whole = name;
  std::string plain(whole.substr(0, whole.find('.', 1)));
  if (!plain.starts_with("_Z")) return plain;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(plain.c_str(), nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : plain;
}

}  // namespace cuguard::os
