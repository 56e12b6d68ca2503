# The library is loaded at start-up, so its thread-locals can be reached without a call.
target_compile_options(cuguard_runtime PUBLIC -ftls-model=initial-exec)

target_link_libraries(cuguard_runtime PUBLIC backtrace)
# loader_list.hpp says why.
target_link_options(cuguard_runtime PUBLIC LINKER:--wrap=dl_iterate_phdr)
