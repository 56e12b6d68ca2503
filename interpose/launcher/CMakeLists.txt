file(GLOB sources CONFIGURE_DEPENDS *.cpp ${CUGUARD_OS}/*.cpp)
add_executable(cuguard_cli ${sources})
set_target_properties(cuguard_cli PROPERTIES OUTPUT_NAME cuguard
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(cuguard_cli PRIVATE cuguard_policy cuda_headers ${CMAKE_DL_LIBS})
target_link_options(cuguard_cli PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections)
# Optimizing their libraries' templates would double the time to compile these.
set_source_files_properties(main.cpp doctor.cpp sarif.cpp PROPERTIES COMPILE_OPTIONS -O0)
include(${CUGUARD_OS}/link.cmake OPTIONAL)
