set(here ${CMAKE_CURRENT_SOURCE_DIR})
anydnn_test(includes_point_one_way COMMAND ${here}/includes.sh ${PROJECT_SOURCE_DIR}/src)
find_library(VULKAN_LOADER vulkan REQUIRED)
anydnn_test(another_project_finds_it COMMAND ${here}/install.sh ${PROJECT_BINARY_DIR} ${VULKAN_LOADER})
