anydnn_test_program(targets_test)
anydnn_test(targets SUITE targets COMMAND targets_test ENV CUDA_HOME=${PROJECT_SOURCE_DIR}/.deps/targets)
