# What a wheel holds besides the Python sources. The package's folder is the prefix of the usual
# installation (install.cmake), so the library, its headers and the command are there already.
install(TARGETS _core LIBRARY DESTINATION .)
install(FILES ${generated} DESTINATION .)
install(FILES ${PROJECT_SOURCE_DIR}/python/anydnn_autoload.py DESTINATION ${SKBUILD_PLATLIB_DIR})

# The shim for the PyTorch at hand, and its sources for every other.
if(TARGET anydnn_torch)
  set_target_properties(anydnn_torch PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS anydnn_torch LIBRARY DESTINATION lib)
endif()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/integrations/torch/ DESTINATION shim OPTIONAL
  FILES_MATCHING PATTERN *.cpp PATTERN *.h)

# A wheel cannot hold links, so each bundled library keeps only the name that it is loaded by.
install(CODE [[
  file(GLOB libraries ${CMAKE_INSTALL_PREFIX}/lib/anydnn/*)
  foreach(library IN LISTS libraries)
    if(IS_SYMLINK ${library})
      file(REAL_PATH ${library} contents)
      file(RENAME ${contents} ${library})
    endif()
  endforeach()
]])

# The licences of the code that it carries.
foreach(name fmt glslang spirv-tools libhwy xxhash nlohmann_json cli11 dlpack)
  file(GLOB record ${PROJECT_SOURCE_DIR}/.deps/build/conda-meta/${name}-[0-9]*.json)
  file(READ ${record} json)
  string(JSON unpacked GET "${json}" extracted_package_dir)
  install(DIRECTORY ${unpacked}/info/licenses/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/${name}
    OPTIONAL)
endforeach()
file(GLOB licence ${NB_DIR}-*.dist-info/LICENSE ${NB_DIR}-*.dist-info/licenses/LICENSE)
install(FILES ${licence} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/nanobind)
