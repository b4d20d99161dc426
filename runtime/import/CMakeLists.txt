baton_library(import gguf_writer.cpp)
target_link_libraries(baton_import PUBLIC baton::planner
                      PRIVATE baton::text CURL::libcurl OpenSSL::Crypto ggml::ggml
                              nlohmann_json::nlohmann_json)
