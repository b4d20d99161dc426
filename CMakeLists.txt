cmake_minimum_required(VERSION 4.4)
project(baton VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Planner and pipeline-parallel runtime for language models")

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "baton needs GCC 16, and ${CMAKE_CXX_COMPILER} is "
                      "${CMAKE_CXX_COMPILER_VERSION}. Name another in CXX, with a new build folder.")
endif()

option(BATON_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(BATON_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  enable_language(C) # for ggml. In a subfolder, this would break a parent that has only C++.
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
endif()

include(GNUInstallDirs)
include(cmake/sanitize.cmake)
include(cmake/ggml.cmake)
include(cmake/nccl.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(base)
add_subdirectory(planner)
add_subdirectory(transport)
add_subdirectory(runtime/kernels) # below the probe, which times them
add_subdirectory(probe)
add_subdirectory(runtime)
add_subdirectory(cli)
include(cmake/package.cmake)

if(BATON_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
