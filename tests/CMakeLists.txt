find_package(GTest CONFIG REQUIRED)

# Tests see one OpenCL driver, the PoCL that `./dev test` installs, and need no loader of the system's.
set(opencl_prefix ${PROJECT_SOURCE_DIR}/.deps/opencl)
set(opencl_loader ${PROJECT_BINARY_DIR}/opencl-loader)
if(LINUX AND NOT CMAKE_CROSSCOMPILING)
  file(MAKE_DIRECTORY ${opencl_loader})
  file(CREATE_LINK ${opencl_prefix}/lib/libOpenCL.so.1 ${opencl_loader}/libOpenCL.so.1 SYMBOLIC)
  set(opencl_environment OCL_ICD_VENDORS=set:${opencl_prefix}/etc/OpenCL/vendors
    LD_LIBRARY_PATH=path_list_append:${opencl_loader} POCL_CACHE_DIR=set:${PROJECT_BINARY_DIR}/pocl-cache)
  file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
else() # only the tests of `cpu`, since the drivers and tools of the others are those of ./dev
  file(GLOB suites capi/CMakeLists.txt conformance/CMakeLists.txt
    nn/CMakeLists.txt platform/CMakeLists.txt)
  set(only_run "^(capi_cpu|conformance_cpu_plain|nn_cpu|platform.*)$")
endif()

set(run_samples ${CMAKE_CURRENT_SOURCE_DIR}/manual/run.sh)

# Builds the sources of the calling folder and the library's objects into one test program.
function(anydnn_test_program name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp *.c)
  if(WIN32 OR CMAKE_CROSSCOMPILING) # they fork, or start other programs
    list(FILTER sources EXCLUDE REGEX "_posix_test.cpp$")
  endif()
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name} PRIVATE ${unoptimised}) # tests spend their time in the library
  target_link_libraries(${name} PRIVATE anydnn_internals GTest::gtest_main)
  use_utf8(${name})
  # GoogleTest needs the newer libstdc++ that lies beside it, which is found only at run time.
  target_link_options(${name} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--allow-shlib-undefined>)
endfunction()

# anydnn_test(NAME [SUITE name] [EXHAUSTIVE] [VALIDATE] COMMAND program args... [ENV NAME=value...])
# adds a run to a suite, by default `core`. An EXHAUSTIVE one runs only when its suite is asked for
# by name. VALIDATE runs it under Vulkan's validation layer, and fails it on any message.
function(anydnn_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "EXHAUSTIVE;VALIDATE" "SUITE" "COMMAND;ENV")
  if(NOT arg_SUITE)
    set(arg_SUITE core)
  endif()
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  # A filter that no longer names any test would pass.
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "Running 0 tests")
  if(NOT arg_EXHAUSTIVE) # lavapipe compiles in a quarter less time, and short runs do little else
    list(PREPEND arg_ENV GALLIVM_PERF=nopt)
  endif()
  if(arg_VALIDATE)
    list(APPEND arg_ENV VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation VK_LAYER_VALIDATE_SYNC=1
      VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC=1 VK_LAYER_REPORT_FLAGS=error,warn)
    set_property(TEST ${name} APPEND PROPERTY FAIL_REGULAR_EXPRESSION "Validation (Error|Warning)")
  endif()
  set_tests_properties(${name} PROPERTIES LABELS ${arg_SUITE} TIMEOUT 1500
    ENVIRONMENT "ANYDNN_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache;${arg_ENV}")
  if(arg_EXHAUSTIVE)
    set_tests_properties(${name} PROPERTIES LABELS "${arg_SUITE};exhaustive" TIMEOUT 7200)
  endif()
  if(only_run AND NOT name MATCHES "${only_run}")
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
  set_property(TEST ${name} PROPERTY ENVIRONMENT_MODIFICATION ${opencl_environment})
endfunction()

foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
