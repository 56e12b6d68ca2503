file(GLOB sources CONFIGURE_DEPENDS */*.cpp checks/*/*.cpp state/*/*.cpp base/os/*.cpp base/os/${CUGUARD_OS}/*.cpp
     stacks/${CUGUARD_OS}/*.cpp)
add_library(cuguard_runtime STATIC ${sources})
target_link_libraries(cuguard_runtime PUBLIC cuguard_policy cuda_headers Threads::Threads
                      ${CMAKE_DL_LIBS})
target_compile_options(cuguard_runtime PRIVATE -fvisibility=hidden -ffunction-sections)
include(base/os/${CUGUARD_OS}/link.cmake)

# A compiler may take it that new memory cannot have an old address, which is all that this file asks.
set_source_files_properties(checks/handles/reservation.cpp PROPERTIES COMPILE_OPTIONS "-fno-builtin;-fno-lto")
