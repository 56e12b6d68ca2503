add_library(cuguard_shim SHARED hooks.cpp lookup.cpp pool_hooks.cpp)
target_link_libraries(cuguard_shim PRIVATE cuguard_runtime)
target_compile_options(cuguard_shim PRIVATE -fvisibility=hidden)
set_target_properties(cuguard_shim PROPERTIES OUTPUT_NAME cuguard
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(WIN32)
  include(windows/route.cmake)
else()
  include(elf/route.cmake)
endif()

add_subdirectory(launcher)
