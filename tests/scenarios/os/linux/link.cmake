add_link_options(LINKER:--as-needed)
# Lazy binding lets the programs start on an older driver that lacks some of the entry points.
target_link_options(scenario_host INTERFACE -static-libstdc++ LINKER:-z,lazy)

add_library(scenario_client MODULE EXCLUDE_FROM_ALL cases/linux/helpers/client.cpp)
set_target_properties(scenario_client PROPERTIES PREFIX "" OUTPUT_NAME cuguard-scenarios-client)
target_link_libraries(scenario_client PRIVATE cuda_headers library_headers fake_driver)
add_dependencies(scenario_host scenario_client)
