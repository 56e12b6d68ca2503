# Hosts that use the CUDA runtime. They need nvcc to build and a GPU to run, so they hang from
# `gpu_tests` and not from `tests`.
add_custom_target(gpu_tests)

find_package(CUDAToolkit QUIET)
if(NOT CUDAToolkit_NVCC_EXECUTABLE)
  return()
endif()

# Makes OBJECT from SOURCE. Enabling CMake's CUDA language instead would slow every configure.
function(cuguard_compile_cuda object source)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -g -arch=all-major -Xcompiler=-fPIC
            -I${PROJECT_SOURCE_DIR} ${ARGN} -MD -MF ${object}.d -c
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
    DEPENDS ${source}
    DEPFILE ${object}.d)
endfunction()

function(add_runtime_host name source runtime)
  cuguard_compile_cuda(${name}.o ${source} ${ARGN})
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.o)
  target_link_libraries(${name} PRIVATE ${runtime} Threads::Threads)
  set_target_properties(${name} PROPERTIES
                        LINKER_LANGUAGE CXX RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                        BUILD_RPATH /usr/local/cuda/lib64)
  add_dependencies(gpu_tests ${name})
endfunction()

add_runtime_host(runtime-host-static runtime_host.cu CUDA::cudart_static)
add_runtime_host(runtime-host-shared runtime_host.cu CUDA::cudart)
add_runtime_host(runtime-host-per-thread runtime_host.cu CUDA::cudart_static
                 --default-stream=per-thread)
add_runtime_host(memory-host memory_host.cu CUDA::cudart_static)
add_runtime_host(fault-host-static fault_host.cu CUDA::cudart_static)
add_runtime_host(fault-host-shared fault_host.cu CUDA::cudart)
