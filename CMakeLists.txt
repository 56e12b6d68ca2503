cmake_minimum_required(VERSION 3.25)
project(cuguard VERSION 0.1.0 LANGUAGES C CXX)

option(CUGUARD_BUILD_TESTS "Define the fake driver and the tests" ON)
option(CUGUARD_WERROR "Treat compiler warnings as errors" ON)
option(CUGUARD_UNITY "Compile the product in a few large units: quicker, unless you edit it" OFF)
set(CUGUARD_SANITIZE "" CACHE STRING "Build everything with -fsanitize= and this list")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELWITHDEBINFO "-O2 -g1")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    $<$<BOOL:${CUGUARD_WERROR}>:-Werror>)

# A plain ar may lack the plugin with which to index objects that are optimized at link time.
if(CMAKE_CXX_COMPILER_AR AND CMAKE_CXX_COMPILER_RANLIB)
  set(CMAKE_AR ${CMAKE_CXX_COMPILER_AR})
  set(CMAKE_RANLIB ${CMAKE_CXX_COMPILER_RANLIB})
endif()

# Names the folder that holds this system's half of each OS layer.
string(TOLOWER ${CMAKE_SYSTEM_NAME} CUGUARD_OS)

if(CUGUARD_SANITIZE)
  include(cmake/sanitize.cmake)
endif()
include(cmake/dependencies.cmake)

add_subdirectory(policy)
add_subdirectory(runtime)
add_subdirectory(interpose)
add_subdirectory(packaging)
if(CUGUARD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
include(cmake/compile_time.cmake)
