# Like nvcuda.dll, it exports only the API: the linker applies a version script to what it exports.
set(exports ${CMAKE_CURRENT_LIST_DIR}/../linux/exports.map)
set_target_properties(fake_driver PROPERTIES PREFIX "" OUTPUT_NAME nvcuda LINK_DEPENDS ${exports}
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake-driver)
target_link_options(fake_driver PRIVATE LINKER:--version-script=${exports})
target_link_libraries(fake_driver PRIVATE ntdll)
