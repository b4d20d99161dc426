baton_test(base SOURCES address_test.cpp file_test.cpp)
