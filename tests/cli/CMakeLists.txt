baton_test(cli SOURCES commands_test.cpp failures_test.cpp launch_test.cpp paging_test.cpp
           rpc_test.cpp LIBRARIES baton::launch nlohmann_json::nlohmann_json)
baton_program(rpc_server rpc_server.cpp)
target_link_libraries(rpc_server PRIVATE baton::probe)
add_dependencies(test_cli rpc_server)
target_compile_definitions(test_cli PRIVATE BATON_RPC_SERVER="$<TARGET_FILE:rpc_server>")
baton_test(trained_model SOURCES trained_model_test.cpp LIBRARIES baton::runtime)
foreach(test cli trained_model)
  add_dependencies(test_${test} baton)
  target_compile_definitions(test_${test} PRIVATE BATON_PROGRAM="$<TARGET_FILE:baton>"
                             BATON_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                             BATON_BINARY_DIR="${PROJECT_BINARY_DIR}")
endforeach()

add_test(NAME package COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}
         -DBUILD=${PROJECT_BINARY_DIR} -DGGML_DIR=$<$<NOT:$<BOOL:${BATON_GGML_PREFIX}>>:${ggml_DIR}>
         -DCXX_FLAGS=${CMAKE_CXX_FLAGS} -P ${CMAKE_CURRENT_SOURCE_DIR}/package_test.cmake)
