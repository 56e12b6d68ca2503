// How the processes under `cuguard run` tell it what happened: the variable names a folder, in
// which they create empty files.
#pragma once

namespace cuguard::run_state {

inline constexpr const char* variable = "CUGUARD_RUN_STATE";
inline constexpr const char* cuda_seen = "cuda-seen";  // at a process's first intercepted call
inline constexpr const char* finding = "finding";      // at its first unsuppressed error or warning

}  // namespace cuguard::run_state
