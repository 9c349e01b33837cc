anydnn_test_program(nn_test)
target_link_libraries(nn_test PRIVATE anydnn_bench)
target_compile_definitions(nn_test PRIVATE
  SOURCE_FOLDER="${PROJECT_SOURCE_DIR}" EXAMPLE_PROGRAM="$<TARGET_FILE:fashion_mnist>")
add_dependencies(nn_test fashion_mnist)
if(TARGET vulkan_loader)
  target_compile_definitions(nn_test PRIVATE VULKAN_LOADER_FOLDER="$<TARGET_FILE_DIR:vulkan_loader>")
  add_dependencies(nn_test vulkan_loader)
endif()

anydnn_test(nn_cpu COMMAND nn_test --gtest_filter=-*Bench*:MemoryLimit.* ENV ANYDNN_DEVICE=cpu)
# A software driver is slow to compile the tuner's candidates. Training repays its optimiser.
anydnn_test(nn_vulkan VALIDATE COMMAND nn_test --gtest_filter=-*Bench*:MemoryLimit.*:ExampleOptions.*
  ENV ANYDNN_DEVICE=vulkan ANYDNN_DISABLE=tuning GALLIVM_PERF=)
anydnn_test(bench_rows_cpu COMMAND nn_test --gtest_filter=*Bench* ENV ANYDNN_DEVICE=cpu)
anydnn_test(resnet50_in_3g_cpu COMMAND nn_test --gtest_filter=MemoryLimit.*
  ENV ANYDNN_DEVICE=cpu ANYDNN_LIMITS=memory=3G)
