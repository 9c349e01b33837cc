anydnn_test_program(graph_tests)
anydnn_test(graph_cpu COMMAND graph_tests ENV ANYDNN_DEVICE=cpu)
# Without a cache folder, since these tests count what is compiled and tuned.
anydnn_test(graph_vulkan VALIDATE COMMAND graph_tests
  ENV ANYDNN_DEVICE=vulkan ANYDNN_CACHE_DIR=/dev/null)
