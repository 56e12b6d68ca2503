# Builds everything under the sanitizers that CUGUARD_SANITIZE lists. scripts/sanitize names this
# file in CMAKE_PROJECT_INCLUDE.
add_compile_options(-fsanitize=${CUGUARD_SANITIZE} -fno-sanitize-recover=all)
add_link_options(-fsanitize=${CUGUARD_SANITIZE})

function(adjust_for_sanitizers)
  # Optimizing instrumented code takes far longer than running it. The last option wins.
  foreach(target cuguard_policy cuguard_runtime cuguard_shim fake_driver)
    target_compile_options(${target} PRIVATE -O0 -fno-lto)
  endforeach()

  # Instrumenting a copy of fmt in each file would double its time.
  target_compile_options(cuguard_policy PUBLIC -UFMT_HEADER_ONLY)
  target_link_libraries(cuguard_policy PUBLIC fmt)

  foreach(target cuguard_runtime random_programs cuguard_scenarios)
    target_precompile_headers(${target} PRIVATE <algorithm> <atomic> <chrono> <deque> <functional>
                              <map> <memory> <mutex> <random> <set> <thread> <fmt/format.h>)
  endforeach()

  # These crash on purpose through a null pointer.
  foreach(target fake_driver cuguard_scenarios)
    target_compile_options(${target} PRIVATE -fno-sanitize=null)
  endforeach()

  # Under AddressSanitizer, abseil's trees check their iterators, and complain through this.
  target_link_libraries(cuguard_shim PRIVATE absl_raw_logging_internal)

  # An instrumented library has nothing to tell ThreadSanitizer, and must hide nothing from it.
  set_source_files_properties(interpose/elf/thread_sanitizer.cpp TARGET_DIRECTORY cuguard_shim
                              PROPERTIES HEADER_FILE_ONLY ON)
endfunction()
cmake_language(DEFER CALL adjust_for_sanitizers)
