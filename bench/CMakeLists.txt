file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(anydnn_bench STATIC ${sources})
target_include_directories(anydnn_bench PUBLIC ${PROJECT_SOURCE_DIR} PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(anydnn_bench PUBLIC anydnn PRIVATE fmt::fmt)
