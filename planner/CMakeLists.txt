baton_library(planner blocks.cpp cache_shape.cpp ggml_log.cpp gguf_index.cpp manifest.cpp
              tensor_index.cpp)
target_link_libraries(baton_planner PUBLIC baton::base PRIVATE ggml::ggml)
