# What `cmake --install` adds to the libraries and the program: headers and the CMake package.
include(CMakePackageConfigHelpers)

install(DIRECTORY base planner probe runtime transport
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/baton FILES_MATCHING PATTERN "*.hpp")

# A ggml built here stays private, so that it never replaces another program's.
if(BATON_GGML_PREFIX)
  install(DIRECTORY "${BATON_GGML_PREFIX}/" DESTINATION ${CMAKE_INSTALL_LIBDIR}/baton/ggml
          USE_SOURCE_PERMISSIONS)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/baton)
install(EXPORT baton-targets NAMESPACE baton:: DESTINATION ${package_dir})
write_basic_package_version_file(baton-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/baton-config.cmake cmake/dependencies.cmake
              "${PROJECT_BINARY_DIR}/baton-config-version.cmake" DESTINATION ${package_dir})
