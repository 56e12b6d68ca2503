#include "runtime/checks/process/process.hpp"

namespace cuguard::process {

void attend(const Steps&) {}

}  // namespace cuguard::process
