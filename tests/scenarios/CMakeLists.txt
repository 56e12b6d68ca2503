# Unoptimized, so that every function is a frame of its own and the suite compiles quickly.
add_compile_options(-O0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
# The fake only satisfies the linker: which driver is loaded is decided at run time.
set(CMAKE_SKIP_BUILD_RPATH ON)

file(GLOB host_sources CONFIGURE_DEPENDS host/*.cpp os/${CUGUARD_OS}/*.cpp)
add_library(scenario_host STATIC EXCLUDE_FROM_ALL ${host_sources})
target_link_libraries(scenario_host PUBLIC cuda_headers library_headers Threads::Threads
                                           ${CMAKE_DL_LIBS} fake_driver)
include(os/${CUGUARD_OS}/link.cmake)

add_library(scenario_plugin MODULE EXCLUDE_FROM_ALL plugin.cpp)
set_target_properties(scenario_plugin PROPERTIES PREFIX "" OUTPUT_NAME cuguard-scenarios-plugin)

file(GLOB sources CONFIGURE_DEPENDS harness/*.cpp cases/*.cpp cases/${CUGUARD_OS}/*.cpp)
add_executable(cuguard_scenarios EXCLUDE_FROM_ALL ${sources})
set_target_properties(cuguard_scenarios PROPERTIES OUTPUT_NAME cuguard-scenarios)
target_link_libraries(cuguard_scenarios PRIVATE scenario_host)
target_compile_definitions(cuguard_scenarios PRIVATE
                           PLUGIN_FILE_NAME="$<TARGET_FILE_NAME:scenario_plugin>")
add_dependencies(cuguard_scenarios scenario_plugin)

add_executable(cuguard_demo EXCLUDE_FROM_ALL demo.cpp)
set_target_properties(cuguard_demo PROPERTIES OUTPUT_NAME cuguard-demo)
target_link_libraries(cuguard_demo PRIVATE scenario_host)

add_dependencies(tests cuguard_scenarios)
if(NOT CMAKE_CROSSCOMPILING)
  add_dependencies(tests cuguard_demo)
endif()
