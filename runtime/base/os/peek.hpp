#pragma once

#include <cstdint>

namespace cuguard::os {

// The word at an address that may not be readable. Zero if it is not, or is misaligned.
std::uintptr_t peek(std::uintptr_t address);

}  // namespace cuguard::os
