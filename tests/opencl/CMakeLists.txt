anydnn_test_program(opencl_tests)
add_dependencies(opencl_tests opencl_layer)

# Each driver as a folder for OCL_ICD_VENDORS, and the variables that it runs under. Compiling is
# most of the time, and those for PoCL and Intel's runtime make it quicker.
set(vendors ${CMAKE_CURRENT_BINARY_DIR}/vendors)
set(intel_library ${PROJECT_SOURCE_DIR}/.deps/intel-opencl/lib/intel-ocl-cpu/libintelocl.so)
set(pocl_library ${opencl_prefix}/lib/libpocl.so.2)
file(WRITE ${vendors}/intel/intel.icd ${intel_library})
file(WRITE ${vendors}/pocl/pocl.icd ${pocl_library})
file(WRITE ${vendors}/both/intel.icd ${intel_library})
file(WRITE ${vendors}/both/rusticl.icd libRusticlOpenCL.so.1)
file(WRITE ${vendors}/rusticl/rusticl.icd libRusticlOpenCL.so.1)
file(WRITE ${vendors}/oclgrind/oclgrind.icd /usr/lib/oclgrind/liboclgrind-rt-icd.so)
set(intel_variables CL_CONFIG_CPU_TBB_NUM_WORKERS=1)
set(pocl_variables POCL_WORK_GROUP_SPECIALIZATION=0 POCL_LLVM_VERIFY=0 POCL_CPU_MAX_CU_COUNT=1)
set(rusticl_variables RUSTICL_ENABLE=llvmpipe LP_CL=1)
set(oclgrind_variables OCLGRIND_DATA_RACES=1 OCLGRIND_CHECK_API=1 OCLGRIND_NUM_THREADS=1)
set(layer OPENCL_LAYERS=$<TARGET_FILE:opencl_layer>) # see tests/cli/doubles/

# opencl_run(NAME DRIVER PROGRAM [EXHAUSTIVE] [FILTER pattern...] [ENV NAME=value...]). It fails if
# the self-test turns a feature off, which the tests would not notice.
function(opencl_run name driver program)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "FILTER;ENV")
  list(JOIN arg_FILTER : filter)
  anydnn_test(${name} SUITE opencl ${arg_UNPARSED_ARGUMENTS} COMMAND ${program} --gtest_filter=${filter}
    ENV ANYDNN_DEVICE=opencl ANYDNN_LOG=warning ${${driver}_variables} ${arg_ENV})
  set_property(TEST ${name} APPEND PROPERTY FAIL_REGULAR_EXPRESSION "not using")
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION
    OCL_ICD_VENDORS=set:${vendors}/${driver}
    ANYDNN_CACHE_DIR=set:${CMAKE_CURRENT_BINARY_DIR}/${driver}-cache) # together they would overflow one
endfunction()

opencl_run(opencl_several_devices both opencl_tests FILTER SeveralDevices.* ENV ${rusticl_variables})
foreach(first Vulkan Opencl)
  opencl_run(opencl_clash_${first} pocl opencl_tests FILTER ClashingCompilers.${first}First)
endforeach()

# The whole suite. A driver compiles one kernel at a time, so it is dealt out to several processes.
# With subgroups of 32, the kernels that use none come from the cache. Short of the exhaustive
# run, Intel's runtime takes one shard, and PoCL, which compiles slower, a smaller share.
set(shards 7)
foreach(number RANGE 1 ${shards})
  math(EXPR index "${number} - 1")
  set(shard GTEST_TOTAL_SHARDS=${shards} GTEST_SHARD_INDEX=${index})
  set(on_intel64 EXHAUSTIVE)
  set(on_intel32 EXHAUSTIVE)
  if(number EQUAL 4)
    set(on_intel64 "")
  endif()
  opencl_run(conformance_pocl_${number} pocl conformance EXHAUSTIVE FILTER * ENV ${shard})
  foreach(width 64 32)
    opencl_run(conformance_intel${width}_${number} intel conformance ${on_intel${width}} FILTER *
      ENV ${shard} ${layer} PRETEND=unvectorised ANYDNN_LIMITS=subgroup=${width})
  endforeach()
  set_tests_properties(conformance_intel32_${number} PROPERTIES DEPENDS conformance_intel64_${number})
endforeach()
opencl_run(conformance_pocl_share pocl conformance FILTER *
  ENV GTEST_TOTAL_SHARDS=17 GTEST_SHARD_INDEX=1)

# A sample that reaches every instruction and family of kernels.
set(sample Faults.* Attention.ScoresPastTheRangeOfExp/float16 Cast.ToEveryType/float16
  Convolution.BiasAndEpilogues/float16 Elementwise.MathsOverTheWholeRange/float32
  Indexing.AddingWithCollisions/float32 IntegerMaths.WrapsInsideAFusedChain/* Pooling.Max/float32
  Random.DependsOn* Scan.RunningSums/int64 Sort.TopK/float32 -Faults.CandidateIs*)
opencl_run(conformance_rusticl rusticl conformance FILTER ${sample} ENV ANYDNN_DISABLE=tuning)
opencl_run(conformance_opencl_floor intel conformance FILTER ${sample}
  ENV ANYDNN_DISABLE=tuning,subgroups,fp16,fp64 ANYDNN_LIMITS=shared=32K,workgroup=256)

# Oclgrind interprets, and only prints what it finds.
opencl_run(conformance_oclgrind oclgrind conformance ENV ANYDNN_DISABLE=tuning FILTER
  Attention.ScoresPastTheRangeOfExp/float16 Autograd.TrainingSteps* Convolution.BiasAndEpilogues/float16
  Indexing.AddingWithCollisions/float32 InPlace.ThroughViews/float32 Normalisation.Batch/float32
  Matmul.LinearAndEpilogues/float16 Pooling.Max/float32 Scan.RunningSums/int64)
set(findings "data race|Invalid (read|write)|divergence|runtime error|FATAL ERROR")
set_property(TEST conformance_oclgrind APPEND PROPERTY FAIL_REGULAR_EXPRESSION ${findings})
opencl_run(oclgrind_finds_races oclgrind opencl_tests FILTER Hazard.*)
opencl_run(oclgrind_finds_overruns oclgrind opencl_tests FILTER Hazard.*)
set_tests_properties(oclgrind_finds_races PROPERTIES PASS_REGULAR_EXPRESSION "data race")
set_tests_properties(oclgrind_finds_overruns PROPERTIES PASS_REGULAR_EXPRESSION "Invalid read")

# Intel's matrix units, emulated on its runtime.
foreach(part dpas8 dpas16)
  opencl_run(conformance_${part} intel conformance ENV ${layer} PRETEND=${part} ANYDNN_DISABLE=tuning FILTER
    Attention.Masks/float16 Convolution.BiasAndEpilogues/float16 Matmul.Sizes/*float16)
endforeach()
opencl_run(conformance_faulty_dpas intel conformance ENV ${layer} PRETEND=faulty_dpas
  FILTER Faults.MatrixUnitsReturnGarbage)
set_tests_properties(conformance_faulty_dpas PROPERTIES FAIL_REGULAR_EXPRESSION FAILED
  PASS_REGULAR_EXPRESSION "not using the 16x16x16 float16.*PASSED  . 1 test")
