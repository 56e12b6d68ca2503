file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cuguard_policy STATIC ${sources})
target_link_libraries(cuguard_policy PUBLIC library_headers)
target_compile_options(cuguard_policy PRIVATE -fvisibility=hidden -ffunction-sections)
