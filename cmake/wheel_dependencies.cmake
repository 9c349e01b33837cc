# pip brings no C++ libraries. They come from conda-forge, into the folder that ./dev uses too.
set(prefix ${PROJECT_SOURCE_DIR}/.deps/build)
execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND ${Python_EXECUTABLE}
  ${CMAKE_CURRENT_LIST_DIR}/install_pins.py ${PROJECT_SOURCE_DIR}/deps/build.txt ${prefix})
list(PREPEND CMAKE_PREFIX_PATH ${prefix})
set(CMAKE_INSTALL_LIBDIR lib)
