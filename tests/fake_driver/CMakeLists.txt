file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fake_driver SHARED ${sources} os/${CUGUARD_OS}/os.cpp)
target_include_directories(fake_driver PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(fake_driver PRIVATE cuda_headers Threads::Threads)
# As one translation unit it compiles several times faster.
set_target_properties(fake_driver PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(exports.cpp os/${CUGUARD_OS}/os.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(fake_driver PRIVATE -O1)
include(os/${CUGUARD_OS}/link.cmake)
