target_link_libraries(cuguard_runtime PUBLIC ntdll synchronization)
target_compile_definitions(cuguard_runtime PUBLIC CUGUARD_EXIT_KILLS_THREADS=true)
# busy_threads.cpp says why.
target_link_options(cuguard_runtime PUBLIC
                    LINKER:--wrap=pthread_mutex_lock,--wrap=pthread_mutex_unlock
                    LINKER:--undefined=__wrap_pthread_mutex_lock)
set_source_files_properties(python/gil_trap.cpp PROPERTIES COMPILE_OPTIONS
                            "-include;${CMAKE_CURRENT_LIST_DIR}/plain_setjmp.hpp")
