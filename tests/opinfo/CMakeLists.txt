if(NOT TARGET anydnn_torch)
  return()
endif()

function(anydnn_opinfo_test name device)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "OPTIONS")
  anydnn_test(opinfo_${name} SUITE torch ${arg_UNPARSED_ARGUMENTS}
    COMMAND ${Python_EXECUTABLE} -m pytest ${CMAKE_CURRENT_SOURCE_DIR} ${arg_OPTIONS}
    ENV ANYDNN_DEVICE=${device} PYTHONPATH=${PROJECT_BINARY_DIR}/python OMP_NUM_THREADS=1)
endfunction()

# The drivers compile every kernel, so their shares are small.
anydnn_opinfo_test(cpu_share cpu OPTIONS --share 0.3 --samples 12 --seed 1)
anydnn_opinfo_test(vulkan_share vulkan OPTIONS -k test_opinfo --share 0.03 --samples 2 --seed 2)
anydnn_opinfo_test(opencl_share opencl OPTIONS -k test_opinfo --share 0.02 --samples 1 --seed 3)
anydnn_opinfo_test(cpu cpu EXHAUSTIVE)
anydnn_opinfo_test(vulkan vulkan EXHAUSTIVE OPTIONS --samples 3)
