baton_test(text SOURCES sampling_test.cpp tokenizer_test.cpp LIBRARIES baton::text)
baton_test(chat SOURCES chat_test.cpp jinja_test.cpp reply_test.cpp LIBRARIES baton::text)
baton_compile_apart(reply_test.cpp)
