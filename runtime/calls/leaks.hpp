#pragma once

namespace cuguard {

// Lists what is still alive, one finding for each kind of handle and place of creation.
void report_leaks();

}  // namespace cuguard
