// The end of the process, and how a process learns of its descendants' findings.
#pragma once

namespace cuguard::os {

// Runs `handler` at exit with the status so far. The process goes on exiting with the status that
// it returns. Handlers run last to first, so one that is added while cuguard loads follows the
// host's handlers and the libraries' destructors, and one that is added during exit still runs.
void run_at_exit(int (*handler)(int status));

// Leaves a mark for each ancestor process that was started under cuguard with `variable` set. A
// mark is an empty file in /tmp on Linux, and a named event on Windows.
void tell_ancestors_of_finding(const char* variable);

// Whether a descendant left a mark for this process. Removes the marks. Async-signal-safe.
bool take_marks_of_findings();

}  // namespace cuguard::os
