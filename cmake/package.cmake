# What `cmake --install` adds to the libraries and the program, and CPack's settings.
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

install(FILES packaging/baton.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME baton)
install(FILES packaging/baton-worker.service DESTINATION lib/systemd/user)
install(FILES README.md CHANGELOG.md cluster.toml.example examples/serve.sbatch
        DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

# A package is for other machines, so only a build for every CPU makes one.
if(PROJECT_IS_TOP_LEVEL AND BATON_PORTABLE)
  set(CPACK_GENERATOR TGZ)
  find_program(BATON_SHLIBDEPS dpkg-shlibdeps)
  if(BATON_SHLIBDEPS)
    list(APPEND CPACK_GENERATOR DEB)
  endif()
  set(CPACK_PACKAGE_FILE_NAME baton-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_PACKAGE_CONTACT "The baton project")
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Runs one language model across mismatched machines.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS "${BATON_GGML_PREFIX}/lib")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, openssh-client")
  include(CPack)
endif()
