# Finds CUDA's runtime and NCCL. With both, baton::nccl is built, whether or not there is a GPU.

find_package(CUDAToolkit QUIET)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR} ${CUDAToolkit_BIN_DIR}/..
             PATH_SUFFIXES lib64 lib)

set(BATON_NCCL_FOUND OFF)
set(nccl_by_default OFF)
if(CUDAToolkit_FOUND AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  set(BATON_NCCL_FOUND ON)
  set(BATON_NCCL_INCLUDES ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})
  set(BATON_NCCL_LIBRARIES ${NCCL_LIBRARY} ${CUDA_cudart_LIBRARY})
  set(nccl_by_default ${BATON_CUDA})
endif()
option(BATON_NCCL "Link the baton program with NCCL" ${nccl_by_default})
if(BATON_NCCL AND NOT BATON_NCCL_FOUND)
  message(FATAL_ERROR "BATON_NCCL needs CUDA's toolkit and NCCL, and one of them was not found")
endif()
message(STATUS "NCCL: ${NCCL_LIBRARY}")
