// The two forms that a module's symbols take.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policy/log_record.hpp"
#include "runtime/base/os/windows/system.hpp"

namespace cuguard::os {

struct ImageSymbols {
  bool names_a_pdb = false;
  std::map<std::uint64_t, std::string> functions;  // by offset; an empty name ends a section
};

// The table that mingw leaves in the file itself. DbgHelp does not read it.
ImageSymbols read_image_symbols(HANDLE file);

// Through DbgHelp; blank if the PDB is missing. Nothing while the loader is in use.
std::optional<FrameRecord> frame_from_pdb(const std::string& module_path, std::uint64_t offset);

}  // namespace cuguard::os
