// The driver's resolver. Nothing here starts the runtime, allocates or reads a setting.
#pragma once

#include "runtime/driver/entry_point.hpp"

namespace cuguard {

// cuGetProcAddress in either ABI: the driver answers, and a function in the table is replaced.
CUresult get_proc_address(const EntryPoint& resolver, void* function, void* const* arguments);

}  // namespace cuguard
