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
