// Redirecting what a module exports. An export is a 32-bit offset from its module, so it can lead
// to a far function only by way of a stub nearby.
#pragma once

#include <span>

#include "runtime/base/os/imports.hpp"

namespace cuguard::os {

// One module at a time can be redirected. This is for when it is unloaded.
void free_export_stubs();

// The function that a stub stands in for. Any other address comes back as it is.
void* behind_export_stub(void* address);

}  // namespace cuguard::os
