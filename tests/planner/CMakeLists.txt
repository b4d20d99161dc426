baton_test(planner
  SOURCES cluster_file_test.cpp exhaustive_test.cpp gguf_index_test.cpp groups_test.cpp
          hugging_face_names_test.cpp kernel_test.cpp manifest_test.cpp model_cost_test.cpp
          placement_test.cpp report_test.cpp retirement_test.cpp stage_model_test.cpp
          succession_test.cpp ways_to_fit_test.cpp
  LIBRARIES baton::planner ggml::ggml nlohmann_json::nlohmann_json)
target_compile_definitions(test_planner PRIVATE
                           BATON_EXAMPLE_CLUSTER="${PROJECT_SOURCE_DIR}/cluster.toml.example")
baton_compile_apart(manifest_test.cpp)
