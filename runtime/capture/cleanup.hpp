// Clean-up calls that the driver forbids during a capture, though they may have nothing to do with
// it. A garbage collector makes them at any moment.
#pragma once

#include "runtime/calls/call.hpp"

namespace cuguard {
namespace capture {

// Runs `proceed` in relaxed mode if it would invalidate a capture and `is_harmless` proves that no
// capture needs what it destroys.
CUresult clean_up(Call& call, absl::FunctionRef<bool()> is_harmless,
                  absl::FunctionRef<CUresult()> proceed);

}  // namespace capture

namespace handlers {

CUresult unload_module(Call& call, CUmodule module);
CUresult unload_library(Call& call, CUlibrary library);
// For calls that give out the address of a variable in the module or library in third place.
CUresult expose_variable(Call& call);

}  // namespace handlers
}  // namespace cuguard
