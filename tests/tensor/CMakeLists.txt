anydnn_test_program(tensor_tests)
anydnn_test(tensor COMMAND tensor_tests ENV ANYDNN_DEVICE=cpu)
