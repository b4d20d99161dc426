baton_test(import SOURCES gguf_writer_test.cpp LIBRARIES baton::import ggml::ggml)
