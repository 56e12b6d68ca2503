// The host's view of its signal handlers.
#pragma once

#include <csignal>

namespace cuguard::os {

// sigaction as the host sees it. Once faults are handled, its handlers for them are only noted,
// and are called from ours.
int host_sigaction(int signal, const struct sigaction* action, struct sigaction* previous);

bool is_handled_fault(int signal);

}  // namespace cuguard::os
