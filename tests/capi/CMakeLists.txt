anydnn_test_program(capi_tests)
target_link_libraries(capi_tests PRIVATE dlpack::dlpack)
if(NOT MSVC)
  set_source_files_properties(line_fit.c PROPERTIES COMPILE_OPTIONS "-std=c99;-pedantic")
endif()
anydnn_test(capi_cpu COMMAND capi_tests ENV ANYDNN_DEVICE=cpu)
# This one checks the interface, not the device, and has lavapipe compile every gradient.
set(slow Table.EveryBackwardAgreesWithAutograd)
anydnn_test(capi_vulkan VALIDATE COMMAND capi_tests --gtest_filter=-${slow} ENV ANYDNN_DEVICE=vulkan)
anydnn_test(capi_vulkan_gradients VALIDATE EXHAUSTIVE COMMAND capi_tests --gtest_filter=${slow}
  ENV ANYDNN_DEVICE=vulkan)
