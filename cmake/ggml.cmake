# Provides ggml::ggml: an installed ggml 1.1 or later, or else one built here into its own prefix.
# Building it apart keeps baton's warnings and linters off its code, and both cases then look alike.

find_program(BATON_NVCC nvcc PATHS /usr/local/cuda/bin)
set(cuda_by_default OFF)
if(BATON_NVCC AND EXISTS /dev/nvidiactl)
  set(cuda_by_default ON)
endif()
option(BATON_CUDA "Build ggml's CUDA back end" ${cuda_by_default})
option(BATON_PORTABLE "Build ggml for every CPU of this architecture, not only this one" OFF)
option(BATON_SYSTEM_GGML "Use an installed ggml if there is one" ON)
set(BATON_GGML_SOURCE "" CACHE PATH "ggml's source tree; downloaded when empty")
set(BATON_GGML_OPTIONS "" CACHE STRING "More options for ggml's build, such as -DGGML_VULKAN=ON")

set(BATON_GGML_PREFIX "${PROJECT_BINARY_DIR}/ggml/install")

function(baton_build_ggml)
  set(source "${BATON_GGML_SOURCE}")
  if(NOT source)
    set(source "${PROJECT_BINARY_DIR}/ggml/source")
    execute_process(COMMAND "${PROJECT_SOURCE_DIR}/scripts/get-source" ggml "${source}"
                    COMMAND_ERROR_IS_FATAL ANY)
  endif()

  set(options
      -DCMAKE_BUILD_TYPE=Release
      "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
      "-DCMAKE_INSTALL_PREFIX=${BATON_GGML_PREFIX}"
      -DCMAKE_INSTALL_LIBDIR=lib
      -DCMAKE_INSTALL_BINDIR=lib # loadable back ends go beside libggml, where baton looks
      -DCMAKE_INSTALL_RPATH=$ORIGIN
      -DCMAKE_INSTALL_RPATH_USE_LINK_PATH=${BATON_CUDA}
      -DGGML_BUILD_TESTS=OFF
      -DGGML_BUILD_EXAMPLES=OFF
      -DGGML_LLAMAFILE=ON
      -DGGML_RPC=ON
      -DGGML_RPC_RDMA=OFF
      -DGGML_OPENMP=OFF # OpenMP's threads keep spinning after a step, on the next stage's cores
      -DGGML_CUDA=${BATON_CUDA}
      -DGGML_CUDA_GRAPHS=${BATON_CUDA}
      -DGGML_CUDA_NCCL=OFF)
  if(CMAKE_C_COMPILER)
    list(APPEND options "-DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}")
  endif()
  if(BATON_CUDA)
    list(APPEND options "-DCMAKE_CUDA_COMPILER=${BATON_NVCC}")
    # CUDA 13.0 refuses GCC 16. CUDAHOSTCXX overrides this choice.
    find_program(BATON_NVCC_HOST NAMES g++-15 g++-14 g++-13 g++-12)
    if(BATON_NVCC_HOST AND NOT DEFINED ENV{CUDAHOSTCXX})
      list(APPEND options "-DCMAKE_CUDA_HOST_COMPILER=${BATON_NVCC_HOST}")
    endif()
  endif()
  if(BATON_PORTABLE)
    list(APPEND options -DGGML_NATIVE=OFF -DGGML_BACKEND_DL=ON -DGGML_CPU_ALL_VARIANTS=ON)
  endif()
  if(BATON_SANITIZE MATCHES thread)
    list(APPEND options -DGGML_SANITIZE_THREAD=ON)
  endif()
  list(APPEND options ${BATON_GGML_OPTIONS})

  set(recipe "${source};${options}")
  if(recipe STREQUAL BATON_GGML_RECIPE AND EXISTS "${BATON_GGML_PREFIX}")
    return()
  endif()
  message(STATUS "Building ggml")
  set(build "${PROJECT_BINARY_DIR}/ggml/build")
  file(REMOVE_RECURSE "${build}/CMakeCache.txt" "${BATON_GGML_PREFIX}")
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -S "${source}" -B "${build}" -G "${CMAKE_GENERATOR}" ${options}
    OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND "${CMAKE_COMMAND}" --build "${build}" --parallel ${cores}
                  COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND "${CMAKE_COMMAND}" --install "${build}"
                  OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
  set(BATON_GGML_RECIPE "${recipe}" CACHE INTERNAL "")
endfunction()

# ThreadSanitizer would not see how an installed ggml's threads wait for each other.
if(BATON_SYSTEM_GGML AND NOT BATON_GGML_RECIPE AND NOT BATON_SANITIZE MATCHES thread)
  find_package(ggml 1.1 QUIET)
endif()
if(ggml_FOUND)
  set(BATON_GGML_PREFIX "")
else()
  baton_build_ggml()
  set(ggml_DIR "${BATON_GGML_PREFIX}/lib/cmake/ggml" CACHE PATH "" FORCE)
  find_package(ggml 1.1 REQUIRED)
endif()
message(STATUS "ggml ${ggml_VERSION}: ${GGML_LIB_DIR}")
