# Links a target as libcuda.so.1 is linked: it binds to its own functions, is never unloaded, exports
# only the API and brings no C++ library into its host.
function(link_as_driver target folder)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LINK_DEPENDS ${exports}
                        LIBRARY_OUTPUT_DIRECTORY ${folder})
  target_link_options(${target} PRIVATE -static-libstdc++
                      LINKER:-Bsymbolic,-z,nodelete,-z,defs,--version-script=${exports})
endfunction()

target_compile_options(fake_driver PRIVATE -fno-semantic-interposition)
link_as_driver(fake_driver ${PROJECT_BINARY_DIR}/fake-driver)
