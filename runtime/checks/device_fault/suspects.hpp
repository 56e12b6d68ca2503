// Replays the journals, to find the work that was never proven to have ended well.
#pragma once

#include "runtime/checks/device_fault/journal.hpp"

namespace cuguard::device_fault {

struct Suspects {
  std::vector<Entry> work;   // oldest first
  bool may_be_more = false;  // earlier work had left its journal
};

// Only work that is stamped after `since`. Without a device, that of every device.
Suspects find_suspects(std::optional<CUdevice> device, std::uint64_t since);

// Nothing if the context is not known.
std::optional<CUdevice> device_of(CUcontext context);

// "stream #7", "the legacy stream"
std::string name_of_stream(const Entry& entry);
// "scatter", "executable graph #3"
std::string name_of_launch(const Entry& entry);

}  // namespace cuguard::device_fault
