# Registers every suite with CTest. A suite's name and labels say its build and its subject.
add_custom_target(tests)

set(scripts ${PROJECT_SOURCE_DIR}/scripts)
set(targets all tests)
if(CUGUARD_SANITIZE)
  string(REGEX MATCH "^[a-z]+" flavour ${CUGUARD_SANITIZE})
  set(runner ${scripts}/fail-on-sanitizer-report)
  set(targets cuguard_shim cuguard_scenarios stress-programs)
  set(subjects fake_driver scenarios stress)
elseif(WIN32)
  set(flavour windows)
  set(runner ${scripts}/emulate windows)
  set(subjects fake_driver scenarios windows)
elseif(CMAKE_CROSSCOMPILING)
  set(flavour ${CMAKE_SYSTEM_PROCESSOR})
  set(runner ${scripts}/emulate ${flavour})
  set(runner_flags --emulator qemu-${flavour})
  set(subjects fake_driver unit scenarios)
else()
  set(flavour native)
  set(subjects fake_driver unit scenarios shutdown stress wsl gpu bench)
endif()
foreach(subject ${subjects})
  add_subdirectory(${subject})
endforeach()

# The build is a fixture, so that one build's compilers fill the time in which another's tests sleep.
include(ProcessorCount)
ProcessorCount(cores)
add_test(NAME ${flavour}/build COMMAND nice ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR}
                                       --parallel ${cores} --target ${targets})
set_tests_properties(${flavour}/build PROPERTIES FIXTURES_SETUP ${flavour} RESOURCE_LOCK compilers
                     COST 1000 TIMEOUT 3600)

# add_suite(SUBJECT[/PART] COMMAND...)
function(add_suite name)
  string(REGEX MATCH "^[^/]+" subject ${name})
  add_test(NAME ${flavour}/${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${flavour}/${name} PROPERTIES LABELS "${flavour};${subject}"
                       FIXTURES_REQUIRED ${flavour})
  # Where a suite has nothing to run, CTest says so instead of passing it.
  set_tests_properties(${flavour}/${name} PROPERTIES FAIL_REGULAR_EXPRESSION "\n0 passed"
                       SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped(, [0-9]+ deselected)? in ")
  if(WIN32)
    # Wine's services keep the output of whichever program started them open until the last one ends.
    set_tests_properties(${flavour}/${name} PROPERTIES RESOURCE_LOCK wine)
  endif()
endfunction()

set(pytest ${PROJECT_SOURCE_DIR}/.deps/venv/bin/python -m pytest -q -p no:cacheprovider
           --build-dir=${PROJECT_BINARY_DIR})

# One suite for each test file of these subjects.
function(add_python_suites)
  foreach(subject ${ARGN})
    file(GLOB files CONFIGURE_DEPENDS ${subject}/test_*.py)
    foreach(file ${files})
      string(REGEX REPLACE ".*/test_(.*)\\.py" \\1 part ${file})
      add_suite(${subject}/${part} ${pytest} ${file})
    endforeach()
  endforeach()
endfunction()

set(scenarios ${runner} $<TARGET_FILE:cuguard_scenarios> ${runner_flags}
              --library $<TARGET_FILE:cuguard_shim>)
set(on_fake_driver env LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fake-driver)

if(TARGET unit_tests)
  add_suite(unit ${runner} $<TARGET_FILE:unit_tests>)
endif()

if(CUGUARD_SANITIZE)
  # That scenario counts on the reuse of freed addresses, which AddressSanitizer prevents.
  add_suite(scenarios ${on_fake_driver} ${scenarios} --guarded-only --jobs 6
            --except reuse/stream/held-resources-are-bounded)
  # The leak check's share of the programs is too large for unoptimized code.
  add_suite(stress/random_programs ${runner} ${pytest} tests/stress/test_random_programs.py
            -k "not leak-check")
elseif(WIN32)
  add_suite(scenarios ${scenarios})
  add_python_suites(windows)
  add_suite(packages ${pytest} tests/packages/test_cross_packages.py -k windows_zip)
elseif(CMAKE_CROSSCOMPILING)
  add_suite(scenarios ${scenarios})
  # With large pages, the loader of conda-forge's glibc crashes under qemu before any program starts.
  add_suite(scenarios/64-KiB-pages env QEMU_PAGESIZE=65536 QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
            ${scenarios} --guarded-only managed/)
  add_suite(packages ${pytest} tests/packages/test_cross_packages.py -k aarch64_tarball)
else()
  add_suite(scenarios ${on_fake_driver} ${scenarios})
  add_python_suites(command cuda_python fake_driver library lint reports shutdown stress wsl)
  # The three names are copies of one loader, so one set of bare runs speaks for all.
  set(on_wsl env LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fake-driver-wsl)
  add_suite(wsl-scenarios/libcuda.so ${on_wsl} SCENARIO_DRIVER=libcuda.so ${scenarios})
  foreach(name libcuda.so.1 libcuda.so.1.1)
    add_suite(wsl-scenarios/${name} ${on_wsl} SCENARIO_DRIVER=${name} ${scenarios} --guarded-only)
  endforeach()
  # It compiles the product twice, so it starts early.
  add_suite(packages nice ${pytest} tests/packages/test_packages.py)
  set_tests_properties(native/packages PROPERTIES COST 900)
  add_suite(gpu ${scripts}/gpu-test)
  set_tests_properties(native/gpu PROPERTIES RUN_SERIAL ON
                       SKIP_REGULAR_EXPRESSION "no NVIDIA GPU answers")
endif()
