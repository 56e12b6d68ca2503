#include "runtime/checks/memory/memory.hpp"

#include "runtime/checks/memory/parts.hpp"

namespace cuguard::memory {

void validate(const Steps& steps) {
  validate_graphs(steps);
  validate_freed_memory(steps);
}

std::string fate_of(const Resource& resource) {
  std::string fate = std::string("was ") + resource.ending();
  if (resource.death && resource.death->circumstance != nullptr) {
    fate.append(" ").append(resource.death->circumstance);
  }
  return fate;
}

}  // namespace cuguard::memory
