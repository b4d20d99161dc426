baton_library(import cache_lock.cpp gguf_sets.cpp gguf_writer.cpp http_client.cpp hub_repository.cpp
              import_checkpoint.cpp json.cpp model_map.cpp model_source.cpp rope_settings.cpp
              safetensors.cpp tensor_transfer.cpp tokenizer_import.cpp tokenizer_pipeline.cpp)
target_link_libraries(baton_import PUBLIC baton::planner
                      PRIVATE baton::text CURL::libcurl OpenSSL::Crypto ggml::ggml
                              nlohmann_json::nlohmann_json)
