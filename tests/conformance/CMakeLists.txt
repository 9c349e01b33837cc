anydnn_test_program(conformance)

# The reference does the arithmetic of every test once more, on the host.
file(GLOB reference CONFIGURE_DEPENDS reference/*.cpp)
target_sources(conformance PRIVATE ${reference})
set_source_files_properties(${reference} compare.cpp transfer.cpp PROPERTIES COMPILE_OPTIONS -O2)

anydnn_test(conformance_cpu COMMAND conformance ENV ANYDNN_DEVICE=cpu)
anydnn_test(conformance_vulkan COMMAND conformance ENV ANYDNN_DEVICE=vulkan)
foreach(device cpu vulkan)
  anydnn_test(conformance_${device}_little_memory COMMAND conformance --gtest_filter=LackOfMemory.*
    ENV ANYDNN_DEVICE=${device} ANYDNN_LIMITS=memory=64M)
endforeach()

# PoCL compiles slowly, so OpenCL gets a sample that reaches every instruction and kernel family:
# with subgroups of 64, and as a device with no extension at all.
set(sample Faults.* Attention.ScoresPastTheRangeOfExp/float16 Cast.ToEveryType/float16
  Elementwise.MathsOverTheWholeRange/float32 Indexing.AddingWithCollisions/float32
  IntegerMaths.WrapsInsideAFusedChain/* Random.DependsOn* Scan.RunningSums/int64 Sort.TopK/float32)
list(JOIN sample : sample)
set(wider Convolution.BiasAndEpilogues/float16 Matmul.UnderASum/float32 Normalisation.Group/float32
  Pooling.Max/float32 Statistics.LargeMeanWithSmallVariance/float64)
list(JOIN wider : wider)
set(slow Faults.CandidateIs*)
anydnn_test(conformance_opencl COMMAND conformance --gtest_filter=${sample}:${wider}-${slow}
  ENV ANYDNN_DEVICE=opencl ANYDNN_DISABLE=tuning)
anydnn_test(conformance_opencl_floor COMMAND conformance --gtest_filter=${sample}-${slow}
  ENV ANYDNN_DEVICE=opencl ANYDNN_DISABLE=tuning,subgroups,fp16,fp64
      ANYDNN_LIMITS=shared=32K,workgroup=256)
