baton_test(api SOURCES reply_reader_test.cpp server_test.cpp LIBRARIES baton::api
           nlohmann_json::nlohmann_json)
baton_use_httplib(test_api)
