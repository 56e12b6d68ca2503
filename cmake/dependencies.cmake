# Only the headers of these libraries are taken, so the same copies serve native and cross builds.

find_package(Threads REQUIRED)

# Under pip, NVIDIA's package of headers is on CMAKE_PREFIX_PATH, which comes before the hints.
find_path(CUGUARD_CUDA_INCLUDE cudaTypedefs.h
          HINTS ${PROJECT_SOURCE_DIR}/.deps/cuda ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
          PATH_SUFFIXES include nvidia/cu13/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${CUGUARD_CUDA_INCLUDE})

# Each library's folder is linked into one of our own, because a cross compiler must not be shown
# the rest of /usr/include.
set(header_links ${PROJECT_BINARY_DIR}/header-links)
file(MAKE_DIRECTORY ${header_links})

# Takes the system's copy, or else downloads the authors' release of the version that Debian 12 has.
function(link_headers header include_folder release sha256)
  string(REGEX MATCH "^[^/]+" folder ${header})
  find_path(CUGUARD_${folder}_INCLUDE ${header} PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH)
  set(parent ${CUGUARD_${folder}_INCLUDE})
  if(NOT parent)
    message(STATUS "${header} is not installed; downloading ${release}")
    include(FetchContent)
    # Naming a folder with no CMakeLists.txt keeps the library's own build out of ours.
    FetchContent_Declare(${folder} URL https://github.com/${release} URL_HASH SHA256=${sha256}
                         SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${folder})
    string(TOLOWER ${folder} content)
    set(parent ${${content}_SOURCE_DIR}/${include_folder})
  endif()
  file(CREATE_LINK ${parent}/${folder} ${header_links}/${folder} SYMBOLIC)
endfunction()
link_headers(absl/functional/function_ref.h . abseil/abseil-cpp/archive/refs/tags/20220623.1.tar.gz
             91ac87d30cc6d79f9ab974c51874a704de9c2647c40f6932597329a282217ba8)
link_headers(fmt/format.h include fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz
             5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2)
link_headers(nlohmann/json.hpp include nlohmann/json/releases/download/v3.11.2/json.tar.xz
             8c4b26bf4b422252e13f332bc5e388ec0ab5c3443d24399acb675e68278d341f)
link_headers(CLI/CLI.hpp include CLIUtils/CLI11/archive/refs/tags/v2.1.2.tar.gz
             26291377e892ba0e5b4972cdfd4a2ab3bf53af8dac1f4ea8fe0d1376b625c8cb)

add_library(library_headers INTERFACE)
target_include_directories(library_headers SYSTEM INTERFACE ${header_links})
target_include_directories(library_headers INTERFACE ${PROJECT_SOURCE_DIR})
# NDEBUG keeps abseil's assertions from needing its compiled half.
target_compile_definitions(library_headers INTERFACE NDEBUG CUGUARD_VERSION="${PROJECT_VERSION}")
# GCC 13 and later see faults in fmt 9 that are not there, though it is a system header.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  target_compile_options(library_headers INTERFACE -Wno-array-bounds -Wno-dangling-reference
                         -Wno-stringop-overflow)
endif()

# As headers alone, fmt would be compiled again in every file that formats a string.
file(STRINGS ${header_links}/fmt/core.h is_fmt_9_or_10 REGEX "define FMT_VERSION (9|10)....$")
if(is_fmt_9_or_10)
  add_library(compiled_fmt STATIC cmake/fmt.cpp)
  target_include_directories(compiled_fmt SYSTEM PRIVATE ${header_links})
  target_compile_definitions(compiled_fmt PRIVATE NDEBUG)
  target_compile_options(compiled_fmt PRIVATE -w -fvisibility=hidden -ffunction-sections)
  set_target_properties(compiled_fmt PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(library_headers INTERFACE compiled_fmt)
else()
  target_compile_definitions(library_headers INTERFACE FMT_HEADER_ONLY)
endif()
