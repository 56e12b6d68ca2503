#include "runtime/state/memory/resource.hpp"

#include <fmt/core.h>

namespace cuguard {
namespace {

std::string size_in_words(std::size_t bytes) {
  if (bytes < 1024) return fmt::format("a {}-byte buffer", bytes);
  const char* unit = "KMGTPE";
  double amount = static_cast<double>(bytes) / 1024;
  for (; amount >= 1024; amount /= 1024) ++unit;
  return fmt::format("{:.4g} {}iB", amount, *unit);
}

}  // namespace

std::string Resource::name() const {
  if (type == Type::code) return "code";
  if (type == Type::handle) return handle_name;
  if (type == Type::pageable) return "pageable memory";
  return size_in_words(size());
}

const char* Resource::ending() const {
  switch (type) {
    case Type::registered:
      return "unregistered";
    case Type::mapped:
    case Type::pageable:
      return "unmapped";
    case Type::code:
      return "unloaded";
    case Type::handle:
      return "destroyed";
    default:
      return "freed";
  }
}

}  // namespace cuguard
