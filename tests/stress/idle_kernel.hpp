#pragma once

// A kernel named "idle", as PTX so that no CUDA compiler is needed.
inline constexpr char idle_kernel_ptx[] = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry idle() { ret; }
)";
