find_package(ggml 1.1 REQUIRED HINTS "${CMAKE_CURRENT_LIST_DIR}/../../baton/ggml/lib/cmake/ggml")
include("${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/baton-targets.cmake")
