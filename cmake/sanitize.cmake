# Builds everything under the sanitizers that CUGUARD_SANITIZE lists.
# Sanitizers make GCC warn of faults that are not there.
add_compile_options(-fsanitize=${CUGUARD_SANITIZE} -fno-sanitize-recover=all -Wno-error)
add_link_options(-fsanitize=${CUGUARD_SANITIZE})

function(adjust_for_sanitizers)
  # Optimizing instrumented code takes far longer than running it. The last option wins.
  foreach(target compiled_fmt cuguard_policy cuguard_runtime cuguard_shim fake_driver)
    if(TARGET ${target})
      target_compile_options(${target} PRIVATE -O0 -fno-lto)
    endif()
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
