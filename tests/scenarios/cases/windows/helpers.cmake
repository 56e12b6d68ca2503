# A library that imports the driver, and two programs that do not: one imports that library.
set(helpers ${CMAKE_CURRENT_LIST_DIR}/helpers)
add_library(scenario_client SHARED EXCLUDE_FROM_ALL ${helpers}/client.cpp)
set_target_properties(scenario_client PROPERTIES PREFIX "" OUTPUT_NAME cuguard-scenarios-client)
target_link_libraries(scenario_client PRIVATE scenario_host)

add_executable(scenario_late EXCLUDE_FROM_ALL ${helpers}/late.cpp)
set_target_properties(scenario_late PROPERTIES OUTPUT_NAME cuguard-scenarios-late)
target_link_libraries(scenario_late PRIVATE cuda_headers library_headers)
target_link_options(scenario_late PRIVATE -municode)

add_executable(scenario_early EXCLUDE_FROM_ALL ${helpers}/early.cpp)
set_target_properties(scenario_early PROPERTIES OUTPUT_NAME cuguard-scenarios-early)
target_link_libraries(scenario_early PRIVATE scenario_client)

add_library(scenario_other_driver MODULE EXCLUDE_FROM_ALL ${helpers}/other_driver.cpp)
set_target_properties(scenario_other_driver PROPERTIES PREFIX "" OUTPUT_NAME nvcuda
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/other-driver)
add_dependencies(scenario_late scenario_other_driver scenario_client)

cmake_language(DEFER CALL add_dependencies cuguard_scenarios scenario_late scenario_early)
