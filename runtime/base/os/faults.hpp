// Lets cuguard see each memory fault before the host's handlers do, whenever those were installed.
#pragma once

#include <cstdint>
#include <optional>

namespace cuguard::os {

struct Fault {
  std::uintptr_t address = 0;
  const void* instruction = nullptr;
  std::optional<bool> is_write;  // where the system says
};

enum class FaultVerdict : std::uint32_t {
  not_ours,  // the host's handler gets it, as if cuguard were absent
  resume,
  die,  // the process ends as this fault would end it without any handler
};

// `handler` runs on the faulting thread, and must be async-signal-safe.
void handle_faults(FaultVerdict (*handler)(const Fault&));

}  // namespace cuguard::os
