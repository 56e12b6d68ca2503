#pragma once

#include "policy/log_record.hpp"
#include "runtime/base/os/windows/system.hpp"

namespace cuguard::os {

// Asks DbgHelp. The frame is blank if the PDB is missing. There is none while any thread holds the
// loader's lock, which DbgHelp may need.
std::optional<FrameRecord> frame_from_pdb(const std::string& module_path, std::uint64_t offset);

}  // namespace cuguard::os
