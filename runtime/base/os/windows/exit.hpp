// ExitProcess kills the other threads wherever they are, and then runs the libraries' destructors,
// which call CUDA. So a thread counts as busy while its death would leave cuguard's state locked or
// half changed, and the exit begins when none is. Holding a std::mutex makes a thread busy.
#pragma once

#include <string>

namespace cuguard::os {

// Calls may nest.
void become_busy();
void become_idle();

// Keeps other threads from becoming busy, and gives those that are a second to finish.
void stop_other_threads_at_safe_points(unsigned exit_status);

// Runs what run_at_exit() was given, and returns the status that the handlers want.
int run_exit_handlers(int status);

// The NAME=value entry for a child's note, which names the events that the child sets when it has a
// finding: this process's and its ancestors'.
std::string ancestors_entry();

}  // namespace cuguard::os
