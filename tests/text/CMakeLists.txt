baton_test(text SOURCES sampling_test.cpp tokenizer_test.cpp LIBRARIES baton::text)
