#include "runtime/checks/device_fault/device_fault.hpp"

namespace cuguard::device_fault {

void attend(const Steps&) {}

}  // namespace cuguard::device_fault
