// Tells which of the host's code is Python's.
#pragma once

#include "runtime/base/os/modules.hpp"

namespace cuguard::python {

// Also true of the interpreter itself, for its built-in modules.
bool is_extension(const os::Module& module);

// Whether code outside every module is a libffi closure that an extension such as ctypes or cffi
// has made. Finalization frees those, so ask while the closure is known to be alive. Changes errno.
bool is_closure(const void* code);

}  // namespace cuguard::python
