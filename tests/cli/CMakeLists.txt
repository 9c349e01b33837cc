anydnn_test_program(cli_tests)
target_link_libraries(cli_tests PRIVATE anydnn_checks nlohmann_json::nlohmann_json)
target_compile_definitions(cli_tests PRIVATE ANYDNN_PROGRAM="$<TARGET_FILE:anydnn_cli>"
  UNUSABLE_OPENCL_DRIVER="$<TARGET_FILE:unusable_opencl_driver>")
add_library(unusable_opencl_driver MODULE opencl_driver/driver.cpp)
target_include_directories(unusable_opencl_driver SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
add_dependencies(cli_tests anydnn_cli unusable_opencl_driver)
anydnn_test(cli VALIDATE COMMAND cli_tests)
