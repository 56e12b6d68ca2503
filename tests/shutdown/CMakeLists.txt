# The libraries use only the stable ABI and link neither libpython nor the driver, so one build
# serves every interpreter and both drivers.
set(Python3_ROOT_DIR /usr CACHE PATH "Where scripts/setup puts Python's headers")
find_package(Python3 3.9 COMPONENTS Interpreter Development.Module)
if(NOT Python3_FOUND)
  return()
endif()

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/shutdown)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(CMAKE_SHARED_MODULE_PREFIX "")
set(CMAKE_SHARED_LIBRARY_PREFIX "")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_library(native_callbacks MODULE EXCLUDE_FROM_ALL libraries/native_callbacks.cpp)
add_library(plugin SHARED EXCLUDE_FROM_ALL libraries/plugin.cpp)
add_library(bare_plugin MODULE EXCLUDE_FROM_ALL libraries/small_plugin.c)
add_library(dependent_plugin MODULE EXCLUDE_FROM_ALL libraries/small_plugin.c)
add_library(extension MODULE EXCLUDE_FROM_ALL libraries/python_callbacks.cpp libraries/module.c)
add_library(python_helper MODULE EXCLUDE_FROM_ALL libraries/python_callbacks.cpp)
add_executable(embedder EXCLUDE_FROM_ALL libraries/embedder.c)

target_include_directories(native_callbacks PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(native_callbacks PRIVATE Threads::Threads)
target_link_options(bare_plugin PRIVATE -nostartfiles)
target_link_options(dependent_plugin PRIVATE -Wl,--no-as-needed)
target_link_libraries(dependent_plugin PRIVATE plugin)
target_link_libraries(embedder PRIVATE ${CMAKE_DL_LIBS})
foreach(library extension python_helper)
  target_link_libraries(${library} PRIVATE Python3::Module)
  target_compile_definitions(${library} PRIVATE Py_LIMITED_API=0x03090000)
endforeach()
# The two ways in which a library reaches its imports: bound lazily, or at once and read-only.
target_link_options(extension PRIVATE -Wl,-z,lazy)
target_compile_options(python_helper PRIVATE -fno-plt)
target_link_options(python_helper PRIVATE -Wl,-z,now,-z,relro)

add_custom_target(shutdown_libraries)
add_dependencies(shutdown_libraries native_callbacks bare_plugin dependent_plugin extension
                 python_helper embedder)
add_dependencies(tests shutdown_libraries)
