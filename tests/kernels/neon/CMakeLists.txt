# A project of its own, for scripts/check-neon: only the kernels and their tests, which need no
# library built for arm64 but ggml. They are run by qemu-user.
cmake_minimum_required(VERSION 4.4)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu)
set(CMAKE_BUILD_TYPE Release)
set(CMAKE_C_FLAGS_RELEASE -O1) # for ggml, which then builds twice as fast
set(CMAKE_CXX_FLAGS_RELEASE -O1)
project(baton_neon LANGUAGES C CXX)

set(GGML_OPENMP OFF)
set(GGML_CPU_REPACK OFF)
add_subdirectory(${BATON_GGML_SOURCE} ggml EXCLUDE_FROM_ALL)
include_directories(SYSTEM ${BATON_GGML_SOURCE}/include)

cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
set(BATON_WERROR ON)
include(${PROJECT_SOURCE_DIR}/cmake/targets.cmake)
baton_library(base ${PROJECT_SOURCE_DIR}/base/error.cpp)
target_compile_definitions(baton_base PUBLIC FMT_HEADER_ONLY)
add_subdirectory(${PROJECT_SOURCE_DIR}/runtime/kernels kernels)

enable_testing()
include(${PROJECT_SOURCE_DIR}/tests/support/baton_test.cmake)
add_subdirectory(.. tests)
