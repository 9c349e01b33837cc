anydnn_test_program(conformance)

# The reference does the arithmetic of every test once more, on the host.
file(GLOB reference CONFIGURE_DEPENDS reference/*.cpp)
target_sources(conformance PRIVATE ${reference})
set_source_files_properties(${reference} compare.cpp transfer.cpp PROPERTIES COMPILE_OPTIONS ${optimised})
# These take their answers from types wider than 64 bits, and from std::cyl_bessel_i().
if(MSVC)
  set_source_files_properties(special_test.cpp types_test.cpp PROPERTIES HEADER_FILE_ONLY ON)
elseif(APPLE)
  set_source_files_properties(special_test.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()

# conformance_run(DEVICE VARIANT [FILTER pattern] [anydnn_test's arguments...]) runs the suite
# again. It waits for the device's plain run, whose compiled kernels it finds in the cache.
function(conformance_run device variant)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "FILTER" "ENV")
  set(name conformance_${device}_${variant})
  if(NOT arg_FILTER)
    set(arg_FILTER *)
  endif()
  anydnn_test(${name} ${arg_UNPARSED_ARGUMENTS} COMMAND conformance --gtest_filter=${arg_FILTER}
    ENV ANYDNN_DEVICE=${device} ${arg_ENV})
  if(variant STREQUAL plain)
    set_tests_properties(${name} PROPERTIES COST 1000) # starts first
  else()
    set_tests_properties(${name} PROPERTIES DEPENDS conformance_${device}_plain)
  endif()
endfunction()

# A variant in two runs, of which the second is exhaustive: one test in `share`, and then all. A prime
# share meets every type. The arguments must end with those of ENV.
function(conformance_variant device variant share)
  conformance_run(${device} ${variant}_share ${ARGN} GTEST_TOTAL_SHARDS=${share} GTEST_SHARD_INDEX=0)
  conformance_run(${device} ${variant} EXHAUSTIVE ${ARGN})
endfunction()

conformance_run(cpu plain)
conformance_variant(cpu no_fusion_or_fp64 3 ENV ANYDNN_DISABLE=fusion,fp64)
conformance_run(cpu little_memory FILTER LackOfMemory.* ENV ANYDNN_LIMITS=memory=64M)

# Lavapipe spends four fifths of its time compiling these.
set(products Attention.*:Convolution.*:Matmul.*:Recurrent.*:Windows.*)
conformance_run(vulkan plain VALIDATE FILTER -${products})
conformance_variant(vulkan products 17 VALIDATE FILTER ${products} ENV)
conformance_run(vulkan little_memory FILTER LackOfMemory.* ENV ANYDNN_LIMITS=memory=64M)
conformance_run(vulkan determinism EXHAUSTIVE FILTER Determinism.*
  ENV CONFORMANCE_FULL=1 ANYDNN_DISABLE=matrix_units)

# Without unified memory, lavapipe acts as a discrete card.
conformance_variant(vulkan small_discrete_card 19 VALIDATE
  ENV ANYDNN_DISABLE=unified_memory,matrix_row_operations ANYDNN_LIMITS=shared=16K,workgroup=256)
conformance_variant(vulkan bare 19 ENV ANYDNN_DISABLE=matrix_units,fp16,fp64,subgroups,float_atomics)
conformance_variant(vulkan eager 19 ENV ANYDNN_DISABLE=fusion,replay,tuning,vendor_libraries)

foreach(feature matrix_units matrix_row_operations fp16 fp64 subgroups float_atomics fusion replay
    tuning)
  conformance_run(vulkan no_${feature} EXHAUSTIVE ENV ANYDNN_DISABLE=${feature})
endforeach()
