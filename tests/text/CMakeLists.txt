baton_test(text SOURCES sampling_test.cpp LIBRARIES baton::text)
