baton_library(planner
  # What a checkpoint holds and costs
  blocks.cpp cache_shape.cpp ggml_log.cpp gguf_index.cpp glm_flash_index.cpp manifest.cpp
  kernel.cpp model_cost.cpp model_kernels.cpp scratch.cpp tensor_index.cpp workload.cpp
  cuts.cpp requantise.cpp hugging_face_names.cpp
  # The cluster and its file
  cluster.cpp cluster_file.cpp device_choice.cpp host.cpp links.cpp pins.cpp toml_section.cpp
  # Placement
  no_fit.cpp placement.cpp retirement.cpp roofline.cpp route_search.cpp situation.cpp
  group_model.cpp groupings.cpp pools.cpp stage_model.cpp relief.cpp succession.cpp
  # The search
  objective.cpp route_beam.cpp route_graph.cpp route_market.cpp route_prices.cpp route_regions.cpp
  split_search.cpp standbys.cpp unused.cpp
  # Results as text
  plan_page.cpp plan_style.cpp ways_to_fit.cpp wording.cpp
  links_table.cpp plan_json.cpp report.cpp text_table.cpp)
target_link_libraries(baton_planner PUBLIC baton::base
                      PRIVATE ggml::ggml nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
# Their inner loops are worth vectorising.
set_source_files_properties(route_graph.cpp route_prices.cpp PROPERTIES COMPILE_OPTIONS
                            $<$<CONFIG:Release>:-O3>)
baton_compile_apart(glm_flash_index.cpp toml_section.cpp)
