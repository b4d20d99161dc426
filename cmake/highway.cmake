# Sets BATON_HIGHWAY_INCLUDE_DIRS, from an installed Highway 1.3 or later or else from its source.
# Only its headers are used.

set(BATON_HIGHWAY_SOURCE "" CACHE PATH "Highway's source tree; found or downloaded when empty")

if(BATON_HIGHWAY_SOURCE)
  set(BATON_HIGHWAY_INCLUDE_DIRS "${BATON_HIGHWAY_SOURCE}")
  return()
endif()
pkg_check_modules(highway QUIET libhwy>=1.3)
if(highway_FOUND)
  set(BATON_HIGHWAY_INCLUDE_DIRS ${highway_INCLUDE_DIRS})
else()
  set(BATON_HIGHWAY_INCLUDE_DIRS "${PROJECT_BINARY_DIR}/highway")
  execute_process(COMMAND "${PROJECT_SOURCE_DIR}/scripts/get-source" highway
                          "${BATON_HIGHWAY_INCLUDE_DIRS}" COMMAND_ERROR_IS_FATAL ANY)
endif()
