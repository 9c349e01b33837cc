# The PyTorch device. It uses PyTorch's C++ interface, so it is built for one minor release.
# A conda environment keeps PyTorch's headers and libraries in its own prefix.
file(REAL_PATH ${ANYDNN_TORCH_DIR}/lib/libc10.so c10)
cmake_path(GET c10 PARENT_PATH libraries)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(anydnn_torch SHARED ${sources})
set_target_properties(anydnn_torch PROPERTIES OUTPUT_NAME anydnn_torch_${ANYDNN_TORCH_RELEASE}
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(anydnn_torch PRIVATE .)
target_include_directories(anydnn_torch SYSTEM PRIVATE ${libraries}/../include)
target_link_libraries(anydnn_torch PRIVATE anydnn ${libraries}/libtorch_cpu.so ${c10})
target_compile_options(anydnn_torch PRIVATE -Wno-maybe-uninitialized) # c10::SmallVector trips it
