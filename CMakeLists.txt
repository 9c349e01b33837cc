cmake_minimum_required(VERSION 3.25)
project(anydnn VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)

if(SKBUILD) # pip is building a wheel
  include(cmake/wheel_dependencies.cmake)
endif()

find_package(Threads REQUIRED)
find_package(VulkanHeaders CONFIG REQUIRED)
find_package(dlpack CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(glslang 16 CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
find_path(OPENCL_INCLUDE_DIR CL/cl_ext.h REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(anydnn SHARED ${sources})
add_library(anydnn::anydnn ALIAS anydnn)
target_compile_features(anydnn PUBLIC cxx_std_20)
target_include_directories(anydnn PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE src)
target_include_directories(anydnn SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
target_compile_definitions(anydnn PRIVATE ANYDNN_VERSION="${PROJECT_VERSION}")
target_compile_options(anydnn PRIVATE -fno-semantic-interposition -fvisibility-inlines-hidden)
target_link_libraries(anydnn PRIVATE
  Threads::Threads Vulkan::Headers dlpack::dlpack fmt::fmt
  glslang::glslang-default-resource-limits hwy::hwy nlohmann_json::nlohmann_json
  ${XXHASH_LIBRARY} ${CMAKE_DL_LIBS})
set_source_files_properties(src/backends/vulkan/spirv.cpp PROPERTIES
  COMPILE_DEFINITIONS ANYDNN_GLSLANG_LIBRARY="$<TARGET_SONAME_FILE_NAME:glslang::glslang>")

include(cmake/install.cmake)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(bench)
  add_subdirectory(cli)
  include(cmake/onnxruntime.cmake)
  include(cmake/python.cmake)
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  enable_testing()
  add_subdirectory(bench/frames)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
