file(GLOB route_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
target_sources(cuguard_shim PRIVATE ${route_sources})
target_compile_definitions(cuguard_shim PRIVATE [[CUGUARD_EXPORT=gnu::visibility("default")]])

# A shared libstdc++ or libgcc would pin the host to the system's version.
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_link_options(cuguard_shim PRIVATE -static-libstdc++ -static-libgcc
                    LINKER:--version-script=${exports},--gc-sections,--as-needed
                    LINKER:-z,defs,-z,nodelete,-z,noexecstack)
set_property(TARGET cuguard_shim PROPERTY LINK_DEPENDS ${exports})

# A create or destroy crosses a dozen small files, and half its cost would be the calls between them.
# Not in a Debug build: at -O0, GCC 12's link-time optimization loses inline functions.
target_compile_options(cuguard_runtime PRIVATE "$<$<NOT:$<CONFIG:Debug>>:-flto=auto;-O3>")
target_link_options(cuguard_runtime PUBLIC -flto=auto)
