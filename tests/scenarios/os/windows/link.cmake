# Unoptimized templates make more sections than a plain object file can number.
add_compile_options(-Wa,-mbig-obj)
include(cases/windows/helpers.cmake OPTIONAL)
