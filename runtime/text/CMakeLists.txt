baton_library(text added_tokens.cpp byte_level_bpe.cpp chat_prompt.cpp pre_tokenizer.cpp sampling.cpp
              sentence_piece.cpp split_rules.cpp string_table.cpp tokenizer.cpp vocabulary.cpp)
target_link_libraries(baton_text PUBLIC baton::base nlohmann_json::nlohmann_json PRIVATE PkgConfig::pcre2)
