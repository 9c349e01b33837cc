find_package(CLI11 CONFIG REQUIRED)

add_library(anydnn_checks STATIC checks.cpp)
target_include_directories(anydnn_checks PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(anydnn_checks PUBLIC anydnn fmt::fmt)

add_executable(anydnn_cli commands.cpp devices.cpp doctor.cpp main.cpp)
set_target_properties(anydnn_cli PROPERTIES OUTPUT_NAME anydnn
  INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR};$ORIGIN/../${CMAKE_INSTALL_LIBDIR}/anydnn")
target_compile_definitions(anydnn_cli PRIVATE ANYDNN_VERSION="${PROJECT_VERSION}")
target_compile_options(anydnn_cli PRIVATE -O0) # it only parses and prints
target_link_libraries(anydnn_cli PRIVATE
  anydnn_bench anydnn_checks CLI11::CLI11 nlohmann_json::nlohmann_json)
install(TARGETS anydnn_cli)
