set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_compile_options(-O0)

add_executable(cuguard-probe EXCLUDE_FROM_ALL probe.cpp)
target_link_libraries(cuguard-probe PRIVATE cuda_headers fake_driver)
# mingw writes no PDB. A build id names one, which sends cuguard to DbgHelp, and Wine's DbgHelp
# answers from this version of DWARF.
target_compile_options(cuguard-probe PRIVATE -gdwarf-4 -g2)
target_link_options(cuguard-probe PRIVATE -municode LINKER:--build-id)

add_custom_command(OUTPUT python3.a DEPENDS python3.def
                   COMMAND ${CMAKE_DLLTOOL} -d ${CMAKE_CURRENT_SOURCE_DIR}/python3.def -l python3.a)
add_library(extension MODULE EXCLUDE_FROM_ALL extension.cpp python3.a)
set_target_properties(extension PROPERTIES PREFIX "")
target_include_directories(extension PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(extension PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/python3.a)

add_dependencies(cuguard-probe extension)
add_dependencies(tests cuguard-probe)
