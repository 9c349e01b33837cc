# Installs the library, its headers, and the package that find_package(anydnn) reads.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS anydnn EXPORT anydnn RUNTIME_DEPENDENCY_SET libraries
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE-APACHE LICENSE-MIT TYPE DOC)

# Libraries that are not the system's travel in a private folder. The C++ runtime never does: a
# process can hold only one, and it belongs to the program.
set_target_properties(anydnn PROPERTIES INSTALL_RPATH "$ORIGIN/anydnn")
install(IMPORTED_RUNTIME_ARTIFACTS glslang::glslang RUNTIME_DEPENDENCY_SET libraries
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/anydnn) # opened at run time
install(RUNTIME_DEPENDENCY_SET libraries DESTINATION ${CMAKE_INSTALL_LIBDIR}/anydnn
  PRE_EXCLUDE_REGEXES "^libstdc\\+\\+" "^libgcc_s" POST_EXCLUDE_REGEXES "^(/usr)?/lib")

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/anydnn)
install(EXPORT anydnn FILE anydnnConfig.cmake NAMESPACE anydnn:: DESTINATION ${package})
write_basic_package_version_file(anydnnConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/anydnnConfigVersion.cmake DESTINATION ${package})
