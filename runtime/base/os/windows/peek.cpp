#include "runtime/base/os/peek.hpp"

#include "runtime/base/os/windows/system.hpp"

namespace cuguard::os {

std::uintptr_t peek(std::uintptr_t address) {
  std::uintptr_t word = 0;
  if (address % sizeof word != 0) return 0;
  ReadProcessMemory(GetCurrentProcess(), reinterpret_cast<void*>(address), &word, sizeof word,
                    nullptr);
  return word;
}

}  // namespace cuguard::os
