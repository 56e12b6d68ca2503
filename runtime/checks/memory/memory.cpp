#include "runtime/checks/memory/memory.hpp"

namespace cuguard::memory {

void attend(const Steps&) {}

}  // namespace cuguard::memory
