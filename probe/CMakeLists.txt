baton_library(probe backend.cpp device_links.cpp devices.cpp disk.cpp host.cpp installed_gpus.cpp
              kernel_graph.cpp kernel_speed.cpp link_sample.cpp memory_stream.cpp probe.cpp
              rpc_server.cpp)
target_link_libraries(baton_probe PUBLIC baton::kernels baton::planner PRIVATE ${CMAKE_DL_LIBS})
if(GGML_BACKEND_DIR)
  target_compile_definitions(baton_probe PRIVATE BATON_GGML_BACKEND_DIR="${GGML_BACKEND_DIR}")
endif()
baton_compile_apart(device_links.cpp)
