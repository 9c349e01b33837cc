# pip brings no C++ libraries. They come from conda-forge, into the folders that ./dev uses too.
foreach(name build onnxruntime)
  execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND ${Python_EXECUTABLE}
    ${CMAKE_CURRENT_LIST_DIR}/install_pins.py ${PROJECT_SOURCE_DIR}/deps/${name}.txt
    ${PROJECT_SOURCE_DIR}/.deps/${name})
endforeach()
list(PREPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/.deps/build)
set(CMAKE_INSTALL_LIBDIR lib)
