#pragma once

namespace cuguard::launcher::os {

// Makes the standard streams carry bytes unchanged, and the console show them as UTF-8.
void use_utf8_streams();
// The console is shared, so this comes before another program runs, and at exit.
void restore_console();

}  // namespace cuguard::launcher::os
