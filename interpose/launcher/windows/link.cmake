target_sources(cuguard_cli PRIVATE ${PROJECT_SOURCE_DIR}/runtime/base/os/windows/injection.cpp)
target_link_libraries(cuguard_cli PRIVATE ntdll)
