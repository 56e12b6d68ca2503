# The library is loaded at start-up, so its thread-locals can be reached without a call.
target_compile_options(cuguard_runtime PUBLIC -ftls-model=initial-exec)

include(${PROJECT_SOURCE_DIR}/cmake/libunwind.cmake)
target_link_libraries(cuguard_runtime PRIVATE libunwind)

# libbacktrace comes with GCC, in a folder that clang-tidy does not search by itself.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=include OUTPUT_VARIABLE gcc_headers
                OUTPUT_STRIP_TRAILING_WHITESPACE)
set_source_files_properties(stacks/linux/symbols.cpp PROPERTIES COMPILE_OPTIONS -idirafter${gcc_headers})
target_link_libraries(cuguard_runtime PUBLIC backtrace)
# symbols.cpp says why.
target_link_options(cuguard_runtime PUBLIC LINKER:--wrap=dl_iterate_phdr)
target_compile_definitions(cuguard_runtime PUBLIC CUGUARD_EXIT_KILLS_THREADS=false)
