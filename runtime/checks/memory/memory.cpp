#include "runtime/checks/memory/memory.hpp"

#include "runtime/checks/memory/host_buffers.hpp"
#include "runtime/checks/memory/parts.hpp"

namespace cuguard::memory {

void validate(const Steps& steps) {
  validate_graphs(steps);
  validate_freed_memory(steps);
  const Steps fully = steps.when(slow_path::checking_memory_fully);
  validate_uploads(fully);
  validate_frees(fully);
  validate_queued_work(fully);
}

void attend(const Steps& steps) {
  attend_to_proofs(steps);
  keep_freed_memory_back(steps);
}

std::string fate_of(const Resource& resource) {
  std::string fate = std::string("was ") + resource.ending();
  if (resource.death && resource.death->circumstance != nullptr) {
    fate.append(" ").append(resource.death->circumstance);
  }
  return fate;
}

}  // namespace cuguard::memory
