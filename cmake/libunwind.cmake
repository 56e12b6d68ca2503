# libunwind, built from source as a private library. Distributions' static archives are not
# position-independent, and a shared one would take over the host's _Unwind_* functions.
include(FetchContent)

# The machine's apt mirror holds the authors' release too, and serves where there is no internet.
set(version 1.8.1)
execute_process(COMMAND apt-get indextargets --no-release-info --format "$(REPO_URI)"
                OUTPUT_VARIABLE mirrors ERROR_QUIET)
string(REGEX MATCHALL "https?://[^\n]+" urls "${mirrors}")
list(REMOVE_DUPLICATES urls)
list(TRANSFORM urls APPEND pool/main/libu/libunwind/libunwind_${version}.orig.tar.gz)
FetchContent_Declare(
  libunwind
  URL ${urls} https://github.com/libunwind/libunwind/releases/download/v${version}/libunwind-${version}.tar.gz
  URL_HASH SHA256=ddf0e32dd5fafe5283198d37e4bf9decf7ba1770b6e7e006c33e6df79e6a6157
  SOURCE_SUBDIR no-build-of-its-own)
FetchContent_MakeAvailable(libunwind)

set(arch ${CMAKE_SYSTEM_PROCESSOR})
set(from ${libunwind_SOURCE_DIR})
string(REPLACE . \; version_parts ${version})
list(POP_FRONT version_parts PKG_MAJOR PKG_MINOR PKG_EXTRA)
foreach(header libunwind.h libunwind-common.h tdep/libunwind_i.h)
  file(REMOVE ${from}/include/${header})  # the release has some, made for x86-64
  configure_file(${from}/include/${header}.in ${libunwind_BINARY_DIR}/${header})
endforeach()
file(CONFIGURE OUTPUT ${libunwind_BINARY_DIR}/config.h CONTENT [[
#define HAVE_ELF_H 1
#define HAVE_ENDIAN_H 1
#define HAVE_LINK_H 1
#define PACKAGE_STRING "libunwind @version@"
#define PACKAGE_BUGREPORT "its authors"
]])

# Only the code for unwinding another process: it reads memory through the functions that cuguard gives it, and has
# no pipe, no signal mask and no call into the loader.
set(common init flush_cache Gget_accessors Gget_reg Gset_reg Gset_caching_policy
           Gfind_dynamic_proc_info Gput_dynamic_unwind_info Gdyn-extract Gdyn-remote)
set(dwarf global Gexpr Gfde Gparser Gpe Gfind_proc_info-lsb Gget_proc_info_in_range)
set(processor is_fpreg Gcreate_addr_space Gget_proc_info Gget_save_loc Gglobal Ginit Ginit_remote Gis_signal_frame
              Gos-linux Gregs Gstash_frame Gstep)
list(TRANSFORM common REPLACE .+ ${from}/src/mi/\\0.c)
list(TRANSFORM dwarf REPLACE .+ ${from}/src/dwarf/\\0.c)
list(TRANSFORM processor REPLACE .+ ${from}/src/${arch}/\\0.c)
file(GLOB sources ${common} ${dwarf} ${processor})  # not every processor has every file

add_library(libunwind OBJECT ${sources})
target_include_directories(libunwind SYSTEM INTERFACE ${libunwind_BINARY_DIR} ${from}/include)
target_include_directories(libunwind PRIVATE ${libunwind_BINARY_DIR} ${from}/include ${from}/src
                                             ${from}/include/tdep-${arch})
target_compile_definitions(libunwind PUBLIC UNW_REMOTE_ONLY PRIVATE _GNU_SOURCE NDEBUG HAVE_CONFIG_H)
target_compile_options(libunwind PRIVATE -w -O2 -fvisibility=hidden -fno-sanitize=all)
set_target_properties(libunwind PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # not ours to lint
