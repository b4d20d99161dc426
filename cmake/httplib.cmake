# Finds an installed cpp-httplib 0.72 or later, or else gets its source.

set(BATON_HTTPLIB_SOURCE "" CACHE PATH "cpp-httplib's source tree; found or downloaded when empty")

if(NOT BATON_HTTPLIB_SOURCE)
  pkg_check_modules(httplib QUIET cpp-httplib>=0.72)
endif()

# Plain paths and flags, not an imported target, which the installed package would have to find.
function(baton_use_httplib target)
  set(source "${BATON_HTTPLIB_SOURCE}")
  if(NOT source AND httplib_FOUND)
    target_include_directories(${target} SYSTEM PRIVATE ${httplib_INCLUDE_DIRS})
    target_compile_options(${target} PRIVATE ${httplib_CFLAGS_OTHER})
    target_link_libraries(${target} PRIVATE ${httplib_LINK_LIBRARIES})
    return()
  endif()
  if(NOT source)
    set(source "${PROJECT_BINARY_DIR}/cpp-httplib")
    execute_process(COMMAND "${PROJECT_SOURCE_DIR}/scripts/get-source" cpp-httplib "${source}"
                    COMMAND_ERROR_IS_FATAL ANY)
  endif()
  target_include_directories(${target} SYSTEM PRIVATE "${source}")
  # An idle connection would wake every 10 ms.
  target_compile_definitions(${target} PRIVATE
                             CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND=250000)
endfunction()
