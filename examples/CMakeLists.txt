find_package(CLI11 CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS fashion_mnist/*.cpp)
add_executable(fashion_mnist ${sources})
target_link_libraries(fashion_mnist PRIVATE anydnn CLI11::CLI11 fmt::fmt ZLIB::ZLIB)
# CLI11 is slow to optimise, and runs once.
set_source_files_properties(fashion_mnist/options.cpp PROPERTIES COMPILE_OPTIONS -O0)
