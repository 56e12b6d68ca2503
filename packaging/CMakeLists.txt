# The command finds the rest from its own place (interpose/launcher/commands.cpp), so an installed tree
# can be moved.

# A build without the tests is a build to install, and needs the scenarios for the self-test.
# They link against the fake driver, which is never installed.
if(NOT CUGUARD_BUILD_TESTS)
  add_custom_target(tests)
  foreach(part tests/fake_driver tests/scenarios)
    add_subdirectory(${PROJECT_SOURCE_DIR}/${part} ${PROJECT_BINARY_DIR}/${part} EXCLUDE_FROM_ALL)
  endforeach()
  target_compile_options(fake_driver PRIVATE -O0)
  add_custom_target(self_test ALL)
  add_dependencies(self_test cuguard_scenarios)
endif()

if(WIN32)
  foreach(folder command_folder library_folder self_test_folder doc_folder)
    set(${folder} .)
  endforeach()
  set(processor x86_64)
  # mingw-w64's start-up code and threads library are linked in.
  install(FILES /usr/share/doc/mingw-w64-common/copyright DESTINATION . RENAME NOTICE-mingw-w64)
else()
  set(command_folder bin)
  set(library_folder lib)
  set(self_test_folder libexec/cuguard)
  set(doc_folder share/doc/cuguard)
  set(processor ${CMAKE_SYSTEM_PROCESSOR})
endif()

install(TARGETS cuguard_cli DESTINATION ${command_folder})
install(TARGETS cuguard_shim LIBRARY DESTINATION ${library_folder}
                             RUNTIME DESTINATION ${library_folder}
                             ARCHIVE COMPONENT import_library EXCLUDE_FROM_ALL)
install(PROGRAMS $<TARGET_FILE:cuguard_scenarios> DESTINATION ${self_test_folder} OPTIONAL)
install(FILES ../include/cuguard.h DESTINATION include)
install(FILES ../LICENSE ../NOTICE ../CHANGELOG.md DESTINATION ${doc_folder})
install(DIRECTORY ../docs/ DESTINATION ${doc_folder}/docs)

set(CPACK_PACKAGE_FILE_NAME cuguard-${PROJECT_VERSION}-${CUGUARD_OS}-${processor})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Keeps CUDA lifetime mistakes from crashing a program")
set(CPACK_PACKAGE_CONTACT "The cuguard authors")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
    GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28), libgcc-s1 | libgcc1")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "cuguard sits in front of the CUDA driver in an unmodified program, refuses calls
on dead handles, and reports the earlier call that set each fault up.")
include(CPack)
