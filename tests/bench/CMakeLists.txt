# The benchmark's workers; scripts/bench drives them. Only the driver-API worker builds without
# the CUDA Toolkit.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_library(bench_worker OBJECT EXCLUDE_FROM_ALL rows.cpp worker.cpp)
target_link_libraries(bench_worker PUBLIC cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(bench_worker PUBLIC ${PROJECT_SOURCE_DIR})

add_executable(bench-driver EXCLUDE_FROM_ALL driver_api.cpp)
target_link_libraries(bench-driver PRIVATE bench_worker)
add_dependencies(tests bench-driver)
add_custom_target(bench DEPENDS bench-driver)

find_package(CUDAToolkit QUIET)
if(COMMAND cuguard_compile_cuda)
  cuguard_compile_cuda(runtime_api.o runtime_api.cu -O2)
  add_executable(bench-runtime EXCLUDE_FROM_ALL runtime_api.o)
  target_link_libraries(bench-runtime PRIVATE bench_worker CUDA::cudart_static)
  add_dependencies(bench bench-runtime)
endif()
if(TARGET CUDA::cupti)
  add_library(empty-cupti MODULE EXCLUDE_FROM_ALL empty_cupti.cpp)
  target_link_libraries(empty-cupti PRIVATE cuda_headers CUDA::cupti)
  set_target_properties(empty-cupti PROPERTIES BUILD_RPATH
                        "/usr/local/cuda/lib64;/usr/local/cuda/extras/CUPTI/lib64")
  add_dependencies(bench empty-cupti)
endif()
