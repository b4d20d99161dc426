baton_test(api SOURCES reply_reader_test.cpp serve_command_test.cpp server_test.cpp
           LIBRARIES baton::api nlohmann_json::nlohmann_json)
baton_use_httplib(test_api)
add_dependencies(test_api baton)
target_compile_definitions(test_api PRIVATE BATON_PROGRAM="$<TARGET_FILE:baton>")
