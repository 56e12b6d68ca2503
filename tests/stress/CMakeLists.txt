# Programs that the tests here run. They link the fake driver only for its names: with no
# RPATH, the environment decides which libcuda.so.1 they get.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_SKIP_BUILD_RPATH ON)
add_compile_options(-O0)  # quicker to build, and every frame shows in a report

file(GLOB steps CONFIGURE_DEPENDS *_steps.cpp)
add_library(random_programs OBJECT EXCLUDE_FROM_ALL program.cpp mistakes.cpp resources.cpp
            chain.cpp races.cpp ${steps})
target_link_libraries(random_programs PUBLIC cuda_headers library_headers fake_driver
                      Threads::Threads ${CMAKE_DL_LIBS})

add_executable(stress-programs EXCLUDE_FROM_ALL main.cpp)
add_library(stress-awkward-hosts MODULE EXCLUDE_FROM_ALL awkward_hosts.cpp)
target_link_libraries(stress-programs PRIVATE random_programs)
target_link_libraries(stress-awkward-hosts PRIVATE random_programs)

add_executable(stress-c-loader EXCLUDE_FROM_ALL c_loader.c)
add_library(stress-other-interposer MODULE EXCLUDE_FROM_ALL other_interposer.c)
add_library(stress-failing-allocator MODULE EXCLUDE_FROM_ALL failing_allocator.c)
target_link_libraries(stress-c-loader PRIVATE ${CMAKE_DL_LIBS})
target_link_libraries(stress-other-interposer PRIVATE cuda_headers ${CMAKE_DL_LIBS})

add_executable(stress-sanitized-host EXCLUDE_FROM_ALL sanitized_host.c)
target_compile_options(stress-sanitized-host PRIVATE -fsanitize=thread)
target_link_options(stress-sanitized-host PRIVATE -fsanitize=thread)
target_link_libraries(stress-sanitized-host PRIVATE cuda_headers fake_driver Threads::Threads)

add_custom_target(stress DEPENDS stress-programs stress-awkward-hosts stress-c-loader
                  stress-other-interposer stress-failing-allocator stress-sanitized-host)
add_dependencies(tests stress)
