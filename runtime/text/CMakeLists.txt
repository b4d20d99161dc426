baton_library(text added_tokens.cpp byte_level_bpe.cpp pre_tokenizer.cpp sampling.cpp
              sentence_piece.cpp split_rules.cpp string_table.cpp tokenizer.cpp vocabulary.cpp
              chat.cpp chat_prompt.cpp conversation.cpp
              reply/channel_parser.cpp reply/gemma_call.cpp reply/json_call.cpp
              reply/json_text.cpp reply/named_call.cpp reply/reply_parser.cpp reply/xml_call.cpp
              jinja/evaluator.cpp jinja/expression_parser.cpp jinja/filters.cpp jinja/globals.cpp
              jinja/lexer.cpp jinja/limits.cpp jinja/methods.cpp jinja/operators.cpp
              jinja/parser.cpp jinja/predicates.cpp jinja/printing.cpp jinja/template.cpp
              jinja/text.cpp jinja/value.cpp)
target_link_libraries(baton_text PUBLIC baton::planner nlohmann_json::nlohmann_json
                      PRIVATE PkgConfig::pcre2)
baton_compile_apart(jinja/lexer.cpp jinja/methods.cpp)
