# WSL's three file names are copies, not links, so each can load as a library of its own.
set(folder ${PROJECT_BINARY_DIR}/fake-driver-wsl)
set(inner drivers/libcuda.so.1.1)

add_library(fake_wsl_loader SHARED EXCLUDE_FROM_ALL loader.cpp)
target_include_directories(fake_wsl_loader PRIVATE ../fake_driver)
target_compile_definitions(fake_wsl_loader PRIVATE FAKE_INNER_DRIVER="${inner}")
target_compile_options(fake_wsl_loader PRIVATE -O1)
target_link_libraries(fake_wsl_loader PRIVATE cuda_headers ${CMAKE_DL_LIBS})
link_as_driver(fake_wsl_loader ${CMAKE_CURRENT_BINARY_DIR})

file(MAKE_DIRECTORY ${folder}/drivers)
set(originals fake_wsl_loader fake_wsl_loader fake_wsl_loader fake_driver)
set(names libcuda.so libcuda.so.1 libcuda.so.1.1 ${inner})
foreach(original name IN ZIP_LISTS originals names)
  add_custom_command(OUTPUT ${folder}/${name} DEPENDS ${original}
                     COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:${original}> ${folder}/${name})
  list(APPEND copies ${folder}/${name})
endforeach()
add_custom_target(fake_driver_wsl DEPENDS ${copies})
add_dependencies(tests fake_driver_wsl)
