#pragma once

namespace cuguard::os {

// Runs what run_at_exit() was given, and returns the status that the handlers want.
int run_exit_handlers(int status);

}  // namespace cuguard::os
