# Everything here is headers only, so the same copies serve native and cross builds.

find_package(Threads REQUIRED)

find_path(CUGUARD_CUDA_INCLUDE cudaTypedefs.h
          HINTS ${PROJECT_SOURCE_DIR}/.deps/cuda ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
          PATH_SUFFIXES include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${CUGUARD_CUDA_INCLUDE})

# Each library's folder is linked into one of our own, because a cross compiler must not be shown
# the rest of /usr/include.
set(header_links ${PROJECT_BINARY_DIR}/header-links)
file(MAKE_DIRECTORY ${header_links})
foreach(header absl/functional/function_ref.h fmt/format.h nlohmann/json.hpp CLI/CLI.hpp)
  string(REGEX MATCH "^[^/]+" folder ${header})
  find_path(CUGUARD_${folder}_INCLUDE ${header} PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  file(CREATE_LINK ${CUGUARD_${folder}_INCLUDE}/${folder} ${header_links}/${folder} SYMBOLIC)
endforeach()
add_library(library_headers INTERFACE)
target_include_directories(library_headers SYSTEM INTERFACE ${header_links})
target_include_directories(library_headers INTERFACE ${PROJECT_SOURCE_DIR})
# NDEBUG keeps abseil's assertions from needing its compiled half.
target_compile_definitions(library_headers INTERFACE FMT_HEADER_ONLY NDEBUG
                           CUGUARD_VERSION="${PROJECT_VERSION}")
