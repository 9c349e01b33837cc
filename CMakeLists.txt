cmake_minimum_required(VERSION 3.25)
project(anydnn VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/systems.cmake)

if(SKBUILD) # pip is building a wheel
  include(cmake/wheel_dependencies.cmake)
endif()

# docs/installing.md lists these versions.
find_package(Threads REQUIRED)
find_package(VulkanHeaders 1.4.309 CONFIG REQUIRED)
find_package(dlpack CONFIG REQUIRED) # 1.0, whose package calls itself 0.6
find_package(fmt 10.1 CONFIG REQUIRED)
find_package(glslang CONFIG REQUIRED)
if(glslang_VERSION VERSION_LESS 15.1) # its package refuses a request for an earlier major version
  message(FATAL_ERROR "anydnn needs glslang 15.1 or later, but found ${glslang_VERSION}")
endif()
find_package(hwy 1.2 CONFIG REQUIRED)
find_package(nlohmann_json 3.11 CONFIG REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(OPENCL_INCLUDE_DIR CL/cl_ext.h REQUIRED)

# The library's objects. A program that needs more than the public interface links these instead.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(anydnn_internals OBJECT ${sources})
set_target_properties(anydnn_internals PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(anydnn_internals PUBLIC include src)
target_include_directories(anydnn_internals SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_compile_definitions(anydnn_internals PRIVATE ANYDNN_BUILDING ANYDNN_VERSION="${PROJECT_VERSION}")
target_compile_options(anydnn_internals PRIVATE $<$<PLATFORM_ID:Linux>:-fno-semantic-interposition>)
# A fused program must round as its operations do one by one.
set_source_files_properties(src/backends/cpu/simd_map.cpp PROPERTIES
  COMPILE_OPTIONS $<$<NOT:$<BOOL:${MSVC}>>:-ffp-contract=off>)
target_link_libraries(anydnn_internals PUBLIC fmt::fmt PRIVATE
  Threads::Threads Vulkan::Headers dlpack::dlpack
  glslang::glslang-default-resource-limits hwy::hwy nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

# A shared glslang is opened at run time; spirv.cpp says why. Debian and Windows have static ones.
get_target_property(glslang_type glslang::glslang TYPE)
if(glslang_type STREQUAL STATIC_LIBRARY)
  find_package(SPIRV-Tools-opt CONFIG QUIET) # Debian's glslang names this target, but does not find it
  target_link_libraries(anydnn_internals PRIVATE glslang::glslang)
else()
  set(glslang_name $<IF:$<PLATFORM_ID:Windows>,TARGET_FILE_NAME,TARGET_SONAME_FILE_NAME>)
  set_source_files_properties(src/backends/vulkan/spirv.cpp PROPERTIES
    COMPILE_DEFINITIONS ANYDNN_GLSLANG_LIBRARY="$<${glslang_name}:glslang::glslang>")
endif()

add_library(anydnn SHARED)
add_library(anydnn::anydnn ALIAS anydnn)
target_compile_features(anydnn PUBLIC cxx_std_20)
target_include_directories(anydnn PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(anydnn PRIVATE anydnn_internals)
if(LINUX) # libstdc++ has its templates exported whatever the default is
  target_link_options(anydnn PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
  set_target_properties(anydnn PROPERTIES LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
endif()

# CMake refuses a program that links both, which would have two of every device.
set_target_properties(anydnn PROPERTIES INTERFACE_ANYDNN_COPY shared COMPATIBLE_INTERFACE_STRING ANYDNN_COPY)
set_target_properties(anydnn_internals PROPERTIES INTERFACE_ANYDNN_COPY own)

include(cmake/install.cmake)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(bench)
  add_subdirectory(cli)
  include(cmake/onnxruntime.cmake)
  include(cmake/python.cmake)
endif()
option(BUILD_TESTING "Build the tests and the examples" ON)
if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING AND NOT SKBUILD)
  enable_testing()
  add_subdirectory(bench/frames)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
