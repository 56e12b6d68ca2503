# The standard library's headers are most of the time that a small file takes to compile. This
# spends it once for many files.

# The names that a source declares outside any class or function. clang-format starts those
# declarations in the first column. A name too many only makes the units smaller.
function(names_declared_in text result)
  string(REGEX REPLACE "[][;]" "=" text "${text}")  # these would break CMake's lists
  string(REGEX MATCHALL "\n[A-Za-z=][^\n]*" lines "${text}")
  list(FILTER lines EXCLUDE REGEX "^\n(namespace|using namespace|template <.*>$|[A-Z_]+ ?[({])")
  list(TRANSFORM lines REPLACE "([a-z0-9_])\\(.*" "\\1(" REGEX "^[^<]*\\(|^.*> [a-z_]+\\(")
  string(REGEX MATCHALL "[\n *&][A-Za-z_][A-Za-z0-9_]* ?([(={]|: )" names "${lines}")
  list(TRANSFORM names REPLACE "[^A-Za-z0-9_]" "")
  # These stand where a name would, and declare nothing.
  list(FILTER names EXCLUDE REGEX
       "^(alignas|const|decltype|false|noexcept|nullptr|sizeof|true|void|CUresult|ElfW)$")
  list(REMOVE_DUPLICATES names)
  set(${result} ${names} PARENT_SCOPE)
endfunction()

function(overlap first second result)
  set(rest ${${first}})
  list(REMOVE_ITEM rest ${${second}} "")
  string(COMPARE NOTEQUAL "${rest}" "${${first}}" answer)
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

function(names_in_headers result)
  list(TRANSFORM ARGN APPEND /*.hpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE headers ${patterns})
  foreach(header ${headers})
    file(READ ${header} text)
    names_declared_in("${text}" names)
    list(APPEND all ${names})
  endforeach()
  set(${result} ${all} PARENT_SCOPE)
endfunction()

# Compiles a target as a few large units. Two sources that declare the same name, as their anonymous
# namespaces may, never share a unit. A source stays alone if it defines a macro, declares a driver
# function in its own way, or has a name from the headers in its anonymous namespace. The headers'
# names follow the target.
function(compile_in_units target)
  set(header_names ${ARGN})
  if(NOT TARGET ${target})
    return()
  endif()
  get_target_property(sources ${target} SOURCES)
  get_target_property(folder ${target} SOURCE_DIR)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    file(READ ${source} text)
    string(REGEX MATCH "\nnamespace {.*\n}  // namespace\n" anonymous "${text}")
    names_declared_in("${anonymous}" private_names)
    overlap(private_names header_names hides_a_name)
    if(hides_a_name OR text MATCHES "(^|\n)(#define |#undef |extern \"C\" [^\n]* cu[A-Z])")
      continue()
    endif()
    names_declared_in("${text}" names)
    # What a header declares is defined once, though another namespace may use its name too.
    list(REMOVE_ITEM names ${header_names} "")
    foreach(unit RANGE 1000)
      overlap(names names_in_${unit} clashes)
      list(LENGTH sources_in_${unit} size)
      if(NOT clashes AND size LESS 48)
        list(APPEND names_in_${unit} ${names})
        list(APPEND sources_in_${unit} ${source})
        set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${unit})
        break()
      endif()
    endforeach()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # These warnings would take one source for a header of the next.
  target_compile_options(${target} PRIVATE -Wno-shadow -Wno-subobject-linkage)
  # GCC would collect its garbage many times in a large unit. The size is in KiB.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=786432>)
endfunction()

names_in_headers(product_names interpose policy runtime)
names_in_headers(scenario_names tests/scenarios)
names_in_headers(stress_names tests/stress)
compile_in_units(scenario_host ${scenario_names})
compile_in_units(cuguard_scenarios ${scenario_names})
compile_in_units(random_programs ${stress_names})
compile_in_units(unit_tests ${product_names})

if(CUGUARD_UNITY)
  names_in_headers(policy_names policy)
  names_in_headers(runtime_names runtime)
  compile_in_units(cuguard_policy ${policy_names})
  compile_in_units(cuguard_runtime ${policy_names} ${runtime_names})
  compile_in_units(cuguard_cli ${product_names})
else()
  target_precompile_headers(cuguard_runtime PRIVATE <algorithm> <array> <atomic> <chrono> <deque>
                            <functional> <map> <memory> <mutex> <optional> <span> <string>
                            <unordered_map> <vector> <fmt/format.h>)
  # GCC would let the precompiled header undo a source's own options, such as -fno-builtin.
  get_target_property(sources cuguard_runtime SOURCES)
  foreach(source ${sources})
    get_source_file_property(options ${source} TARGET_DIRECTORY cuguard_runtime COMPILE_OPTIONS)
    if(options)
      set_source_files_properties(${source} TARGET_DIRECTORY cuguard_runtime
                                  PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
    endif()
  endforeach()
endif()
