file(GLOB route_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
target_sources(cuguard_shim PRIVATE ${route_sources})
target_compile_definitions(cuguard_shim PRIVATE CUGUARD_EXPORT=gnu::dllexport)
set_target_properties(cuguard_shim PROPERTIES PREFIX "" RUNTIME_OUTPUT_DIRECTORY
                                                        ${PROJECT_BINARY_DIR})
target_link_options(cuguard_shim PRIVATE LINKER:--gc-sections)
