add_executable(cpp_steps EXCLUDE_FROM_ALL cpp_steps.cpp)
target_link_libraries(cpp_steps PRIVATE anydnn)
