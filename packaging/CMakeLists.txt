# One layout for every package. The command finds the rest from its own place
# (launcher/installation.cpp), so an installed tree can be moved.

# A build without the tests is a build to install, and needs the scenarios for the self-test.
# They link against the fake driver, which is never installed.
if(NOT CUGUARD_BUILD_TESTS)
  add_custom_target(tests)
  foreach(part tests/fake_driver tests/scenarios)
    add_subdirectory(${PROJECT_SOURCE_DIR}/${part} ${PROJECT_BINARY_DIR}/${part} EXCLUDE_FROM_ALL)
  endforeach()
  add_custom_target(self_test ALL)
  add_dependencies(self_test cuguard_scenarios)
endif()

install(TARGETS cuguard_cli DESTINATION bin)
install(TARGETS cuguard_shim DESTINATION lib)
install(PROGRAMS $<TARGET_FILE:cuguard_scenarios> DESTINATION libexec/cuguard OPTIONAL)
install(FILES ../LICENSE ../NOTICE ../CHANGELOG.md DESTINATION share/doc/cuguard)
install(DIRECTORY ../docs/ DESTINATION share/doc/cuguard/docs)

set(CPACK_PACKAGE_FILE_NAME cuguard-${PROJECT_VERSION}-${CUGUARD_OS}-${CMAKE_SYSTEM_PROCESSOR})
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
