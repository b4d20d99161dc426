baton_library(model
  architecture.cpp
  architectures/gpt2.cpp
  architectures/llama.cpp
  hyperparameters.cpp
  kv_cache.cpp
  layer_builder.cpp
  model_blocks.cpp
  model_runner.cpp
  seeded_model.cpp
  step_inputs.cpp
  tensor_source.cpp
  weight_group.cpp
  weight_reader.cpp
  weights.cpp)
target_link_libraries(baton_model PUBLIC baton::probe PRIVATE baton::import PkgConfig::xxhash)
