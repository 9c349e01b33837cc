anydnn_test_program(maths_test)
set_source_files_properties(weak_driver.cpp PROPERTIES COMPILE_OPTIONS "-O1;-ffp-contract=off")
anydnn_test(maths COMMAND maths_test ENV ANYDNN_DEVICE=vulkan)
