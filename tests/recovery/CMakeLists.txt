baton_test(recovery SOURCES failure_test.cpp restart_test.cpp retire_test.cpp rig.cpp
           stranger_test.cpp traffic.cpp LIBRARIES baton::runtime nlohmann_json::nlohmann_json)
baton_use_httplib(test_recovery)
add_dependencies(test_recovery baton)
target_compile_definitions(test_recovery PRIVATE BATON_PROGRAM="$<TARGET_FILE:baton>")
