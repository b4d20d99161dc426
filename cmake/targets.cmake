# The settings that every library, program and test of the project shares.

function(baton_compile_options target)
  target_compile_features(${target} PUBLIC cxx_std_23)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF
                                             POSITION_INDEPENDENT_CODE ON UNITY_BUILD_BATCH_SIZE 28)
  # Designated initialisers leave members at their defaults on purpose.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor
                         -Wno-missing-field-initializers $<$<BOOL:${BATON_WERROR}>:-Werror>
                         $<$<CONFIG:Release>:-O2>)
  if(CMAKE_UNITY_BUILD) # GCC then takes each source for a header
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endif()
endfunction()

# baton_compile_apart(SOURCE...) is for those whose private names would clash in a unity build.
function(baton_compile_apart)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# baton_library(NAME SOURCE...) adds baton_NAME, which users link as baton::NAME.
function(baton_library name)
  add_library(baton_${name} STATIC ${ARGN})
  add_library(baton::${name} ALIAS baton_${name})
  baton_compile_options(baton_${name})
  set_target_properties(baton_${name} PROPERTIES EXPORT_NAME ${name})
  target_include_directories(baton_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/baton>)
  install(TARGETS baton_${name} EXPORT baton-targets)
endfunction()

function(baton_program name)
  add_executable(${name} ${ARGN})
  baton_compile_options(${name})
endfunction()

# baton_embed(TARGET FILE...) lets the target's sources have each file's text as a string literal,
# by #include "FILE.inc".
function(baton_embed target)
  foreach(file IN LISTS ARGN)
    file(READ ${file} text)
    file(CONFIGURE OUTPUT embedded/${file}.inc CONTENT "R\"embedded(@text@)embedded\"" @ONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
endfunction()
