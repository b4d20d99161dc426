baton_library(model
  architecture.cpp
  architectures/deepseek2.cpp
  architectures/deepseek4.cpp
  architectures/gemma.cpp
  architectures/glm4moe.cpp
  architectures/glm5_next.cpp
  architectures/gpt2.cpp
  architectures/gpt_oss.cpp
  architectures/llama.cpp
  architectures/minimax_m2.cpp
  architectures/qwen35.cpp
  group_work.cpp
  hyperparameters.cpp
  kv_cache.cpp
  layer_builder.cpp
  layers/attention.cpp
  layers/compressed_attention.cpp
  layers/expert_network.cpp
  layers/feed_forward.cpp
  layers/gated_delta.cpp
  layers/hyper_connections.cpp
  layers/latent_attention.cpp
  layers/query_warmth.cpp
  layers/routed_feed_forward.cpp
  layers/sparse_attention.cpp
  model_blocks.cpp
  model_runner.cpp
  paging/expert_cache.cpp
  paging/paged_experts.cpp
  recurrent_cache.cpp
  recurrent_state.cpp
  seeded_model.cpp
  settings.cpp
  step_inputs.cpp
  tensor_slice.cpp
  tensor_source.cpp
  weight_group.cpp
  weight_reader.cpp
  weights.cpp)
target_link_libraries(baton_model PUBLIC baton::probe baton::transport
                      PRIVATE baton::import PkgConfig::xxhash)
file(GLOB architectures architectures/*.cpp)
baton_compile_apart(${architectures} layers/hyper_connections.cpp)
