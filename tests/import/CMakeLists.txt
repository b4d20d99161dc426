baton_test(import SOURCES checkpoint.cpp fake_hub.cpp gguf_writer_test.cpp import_test.cpp
                          model_source_test.cpp
           LIBRARIES baton::import baton::text ggml::ggml OpenSSL::Crypto)
