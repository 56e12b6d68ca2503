# Cross-builds for 64-bit Arm Linux: for glibc 2.28 once `scripts/setup-toolchain aarch64` has run,
# and otherwise with the system's cross compiler, for its glibc.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)

cmake_path(SET release_tools NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../.deps/aarch64-conda-linux-gnu)
if(EXISTS ${release_tools})
  set(tools ${release_tools}/bin/aarch64-conda-linux-gnu)
  set(CMAKE_FIND_ROOT_PATH ${release_tools}/aarch64-conda-linux-gnu/sysroot)
else()
  set(tools aarch64-linux-gnu)
  set(CMAKE_FIND_ROOT_PATH /usr/aarch64-linux-gnu)
endif()
set(CMAKE_C_COMPILER ${tools}-gcc)
set(CMAKE_CXX_COMPILER ${tools}-g++)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)

# Where qemu finds the target's own libraries.
file(CREATE_LINK ${CMAKE_FIND_ROOT_PATH} ${CMAKE_BINARY_DIR}/sysroot SYMBOLIC)
