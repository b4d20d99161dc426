baton_program(three_node_local three_node_local.cpp)
target_link_libraries(three_node_local PRIVATE baton::runtime)
add_test(NAME example COMMAND three_node_local)
