baton_test(transport SOURCES connection_test.cpp key_test.cpp
           LIBRARIES baton::transport OpenSSL::SSL)
