# The library is loaded at start-up, so its thread-locals can be reached without a call.
target_compile_options(cuguard_runtime PUBLIC -ftls-model=initial-exec)
