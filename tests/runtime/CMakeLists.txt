anydnn_test_program(runtime_tests)
target_link_libraries(runtime_tests PRIVATE Vulkan::Headers nlohmann_json::nlohmann_json)
anydnn_test(runtime VALIDATE COMMAND runtime_tests)
anydnn_test(runtime_opencl COMMAND runtime_tests --gtest_filter=*Gpu*-*Staged ENV ANYDNN_DEVICE=opencl)

# One hazard, run twice: it passes by itself, and so it is the validation layer that fails it.
set(hazard runtime_tests --gtest_also_run_disabled_tests --gtest_filter=*LeavesOutABarrier)
anydnn_test(validation_control COMMAND ${hazard})
anydnn_test(validation_can_fail VALIDATE COMMAND ${hazard})
set_tests_properties(validation_can_fail PROPERTIES WILL_FAIL TRUE)
