file(GLOB recipes CONFIGURE_DEPENDS *_family.cpp)
add_library(baton_families STATIC family.cpp ${recipes})
baton_compile_options(baton_families)
target_compile_options(baton_families PRIVATE -O0)
target_link_libraries(baton_families PUBLIC baton::model)
target_compile_definitions(baton_families PUBLIC ORACLE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/oracle")

baton_program(family_tool family_tool.cpp)
target_link_libraries(family_tool PRIVATE baton_families)

baton_test(families SOURCES compressed_test.cpp failover_test.cpp families_test.cpp group_test.cpp
                            latent_test.cpp paging_test.cpp recurrent_test.cpp sameness_test.cpp
                            scratch_test.cpp window_test.cpp
  LIBRARIES baton_families baton_shapes baton::runtime)
set_tests_properties(families PROPERTIES COST 1000) # the longest starts first

baton_test(gpu SOURCES gpu_test.cpp LIBRARIES baton_families baton::runtime)

# A GPU has none of baton's kernels, and shares experts out in another way.
add_test(NAME groups_on_ggml COMMAND test_families "-tc=each family gives the logits of one node*")
set_tests_properties(groups_on_ggml PROPERTIES ENVIRONMENT BATON_KERNELS=ggml)

baton_compile_apart(${recipes} compressed_test.cpp families_test.cpp sameness_test.cpp)
