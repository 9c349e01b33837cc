# Three installations of ROCm, as rocm5/lib, rocm6/lib and rocm7/lib.
add_compile_definitions(__HIP_PLATFORM_AMD__)
add_compile_options(-O1)
include_directories(SYSTEM ${PROJECT_SOURCE_DIR}/.deps/rocm5/usr/include)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_library(hip_double_runtime OBJECT emulator.cpp graphs.cpp matrix_units.cpp runtime.cpp)
set_source_files_properties(matrix_units.cpp PROPERTIES COMPILE_OPTIONS -O2)
add_library(hip_double_hiprtc OBJECT hiprtc.cpp)
target_compile_definitions(hip_double_hiprtc PRIVATE HOST_COMPILER="${CMAKE_CXX_COMPILER}"
  BUILTINS_HEADER="${CMAKE_CURRENT_SOURCE_DIR}/builtins.h")
add_library(hip_double_comgr OBJECT comgr.cpp)
add_library(hip_double_libraries OBJECT miopen.cpp rocblas.cpp)
add_custom_target(hip_doubles)

# Builds rocm${major}/lib/lib${name}.so.${version} from these sources and object libraries.
function(hip_double major name version)
  set(target hip_double_${name}_${major})
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
    LIBRARY_OUTPUT_DIRECTORY ${rocm_doubles}${major}/lib)
  add_dependencies(hip_doubles ${target})
endfunction()

set(runtime release.cpp $<TARGET_OBJECTS:hip_double_runtime>)
set(hiprtc $<TARGET_OBJECTS:hip_double_hiprtc>)
set(comgr $<TARGET_OBJECTS:hip_double_comgr>)

hip_double(5 amdhip64 5 ${runtime} ${hiprtc}) # as in 5.2
hip_double(5 amd_comgr 2 ${comgr})
hip_double(6 amdhip64 6 ${runtime})
hip_double(6 hiprtc 6 ${hiprtc})
hip_double(6 amd_comgr 2 ${comgr})
hip_double(7 amdhip64 7 ${runtime})
hip_double(7 hiprtc 7 ${hiprtc})
hip_double(7 amd_comgr 3 ${comgr})
# Both files hold both libraries. rocBLAS has no kernels for gfx1031, as in AMD's own builds.
set(majors 5 6 7)
set(rocblas_versions 0 4 5)
foreach(major version IN ZIP_LISTS majors rocblas_versions)
  hip_double(${major} MIOpen 1 $<TARGET_OBJECTS:hip_double_libraries>)
  hip_double(${major} rocblas ${version} $<TARGET_OBJECTS:hip_double_libraries>)
  foreach(chip gfx900 gfx90a gfx1030 gfx1100 gfx1201)
    file(WRITE ${rocm_doubles}${major}/lib/rocblas/library/TensileLibrary_lazy_${chip}.dat)
  endforeach()
endforeach()
target_compile_definitions(hip_double_amdhip64_5 PRIVATE RELEASE=50221153)
target_compile_definitions(hip_double_amdhip64_6 PRIVATE RELEASE=60342134)
target_compile_definitions(hip_double_amdhip64_7 PRIVATE RELEASE=70125424)

add_library(cuda_double MODULE cuda.cpp)
add_dependencies(hip_doubles cuda_double)
