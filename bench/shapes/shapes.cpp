#include "bench/shapes/shapes.hpp"

#include "bench/shapes/shape.hpp"

namespace baton::bench {
namespace {

using List = std::vector<Count>;

TensorIndex llama(Shape s, std::optional<Experts> experts = {}) {
  while (s.next_layer()) {
    s.attention();
    if (std::string_view(s.architecture).starts_with("qwen3"))
      s.norms({"attn_q_norm", "attn_k_norm"}, s.head_length);
    s.norms({"ffn_norm"});
    experts ? s.experts(*experts) : s.gated_network(s.inner);
  }
  return s.index;
}

void gated_delta(Shape& s, bool is_next) {
  constexpr Count length = 128;
  constexpr Count key_heads = 16;
  constexpr Count value_heads = 32;
  constexpr Count channels = (2 * key_heads + value_heads) * length;
  s.set({{"ssm.conv_kernel", 4},
         {"ssm.state_size", length},
         {"ssm.group_count", key_heads},
         {"ssm.time_step_rank", value_heads},
         {"ssm.inner_size", value_heads * length}});
  s.matrix("attn_qkv", {s.width, channels});
  s.matrix("attn_gate", {s.width, value_heads * length});
  if (is_next) {
    s.matrix("ssm_ba", {s.width, 2 * value_heads});
  } else {
    for (const char* name : {"ssm_alpha", "ssm_beta"}) s.matrix(name, {s.width, value_heads});
  }
  s.floats("ssm_conv1d.weight", {4, channels});
  for (const char* name : {"ssm_dt.bias", "ssm_a"}) s.floats(name, {value_heads});
  s.norms({"ssm_norm"}, length);
  s.matrix("ssm_out", {value_heads * length, s.width});
}

TensorIndex qwen_hybrid(Shape s, std::optional<Experts> experts = {}) {
  const bool is_next = s.architecture == std::string_view("qwen3next");
  s.set({{"full_attention_interval", 4}, {"rope.dimension_count", 64}});
  if (!is_next) s.set({{"rope.dimension_sections", List{11, 11, 10, 0}}});
  while (s.next_layer()) {
    if (s.layer() % 4 == 3) {
      s.attention(2);
      s.norms({"attn_q_norm", "attn_k_norm"}, s.head_length);
    } else {
      gated_delta(s, is_next);
    }
    s.norms({"post_attention_norm"});
    experts ? s.experts(*experts) : s.gated_network(s.inner);
    if (experts) s.norms({"ffn_gate_inp_shexp"});
  }
  return s.index;
}

void attention_with_biases(Shape& s) {
  s.attention();
  s.floats("attn_q.bias", {s.heads * s.head_length});
  for (const char* name : {"attn_k.bias", "attn_v.bias"})
    s.floats(name, {s.kv_heads * s.head_length});
  s.norms({"post_attention_norm"});
}

TensorIndex gpt_oss(Shape s, const Experts& experts) {
  s.set({{"attention.sliding_window", 128}});
  while (s.next_layer()) {
    attention_with_biases(s);
    s.floats("attn_output.bias", {s.width});
    s.norms({"attn_sinks"}, s.heads);
    s.experts(experts);
    s.floats("ffn_gate_inp.bias", {experts.count});
    for (const char* name : {"ffn_gate_exps.bias", "ffn_up_exps.bias"})
      s.floats(name, {experts.inner, experts.count});
    s.floats("ffn_down_exps.bias", {s.width, experts.count});
  }
  return s.index;
}

void gemma_layer(Shape& s) {
  s.set({{"attention.sliding_window", 1024}});
  s.norms({"attn_q_norm", "attn_k_norm"}, s.head_length);
  s.norms({"post_attention_norm", "ffn_norm", "post_ffw_norm"});
  s.gated_network(s.inner);
}

TensorIndex gemma3(Shape s) {
  while (s.next_layer()) {
    s.attention();
    gemma_layer(s);
  }
  return s.index;
}

// The sixth layer sees the whole context, with fewer and longer keys that are also its values.
TensorIndex gemma4(Shape s, std::optional<Experts> experts = {}) {
  List kv_heads(5, s.kv_heads);
  kv_heads.push_back(s.kv_heads / 4);
  s.set({{"attention.sliding_window_pattern", List{1, 1, 1, 1, 1, 0}},
         {"attention.head_count_kv", kv_heads},
         {"final_logit_softcapping", 30.0},
         {"embedding_length_per_layer_input", 0}});
  for (const std::string key :
       {"attention.key_length", "attention.value_length", "rope.dimension_count"})
    s.set({{key, 512}, {key + "_swa", 256}});
  s.norms({"rope_freqs"}, 256);
  while (s.next_layer()) {
    const bool is_windowed = s.layer() < 5;
    s.head_length = is_windowed ? 256 : 512;
    s.kv_heads = kv_heads[s.layer()];
    s.attention();
    if (!is_windowed) s.index.tensors.erase(s.index.tensors.end() - 2);  // attn_v
    gemma_layer(s);
    s.norms({"layer_output_scale"}, 1);
    if (!experts) continue;
    s.router(*experts);
    s.floats("ffn_gate_inp.scale", {s.width});
    s.matrix("ffn_gate_up_exps", {s.width, 2 * experts->inner, experts->count});
    s.matrix("ffn_down_exps", {experts->inner, s.width, experts->count});
    s.floats("ffn_down_exps.scale", {experts->count});
    s.norms({"pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"});
  }
  return s.index;
}

void dense_and_then_routed(Shape& s, const Experts& experts, bool by_sigmoid = true) {
  s.set({{"leading_dense_block_count", 1}});
  if (s.layer() == 0) return s.gated_network(s.inner);
  s.experts(experts);
  if (by_sigmoid) s.biased_sigmoid_router(experts);
}

TensorIndex deepseek2(Shape s, const Latent& latent, const Experts& experts) {
  const bool is_sparse = s.architecture == std::string_view("glm-dsa");
  const bool is_lite = latent.query_rank == 0;
  if (!is_sparse && !is_lite) s.set({{"expert_group_count", 8}, {"expert_group_used_count", 4}});
  while (s.next_layer()) {
    s.latent_attention(latent);
    if (is_sparse) s.indexer(latent.query_rank);
    s.norms({"ffn_norm"});
    dense_and_then_routed(s, experts, !is_lite);
  }
  return s.index;
}

TensorIndex glm4moe(Shape s, const Experts& experts) {
  s.set({{"rope.dimension_count", 64}});
  while (s.next_layer()) {
    attention_with_biases(s);
    dense_and_then_routed(s, experts);
  }
  return s.index;
}

TensorIndex minimax_m2(Shape s, const Experts& experts) {
  s.set({{"rope.dimension_count", 64}});
  while (s.next_layer()) {
    s.attention();
    s.norms({"attn_q_norm"}, s.heads * s.head_length);
    s.norms({"attn_k_norm"}, s.kv_heads * s.head_length);
    s.norms({"ffn_norm"});
    s.experts(experts);
    s.biased_sigmoid_router(experts);
  }
  return s.index;
}

void channel_delta(Shape& s) {
  const Count channels = s.heads * s.head_length;
  s.set({{"kda.head_dim", s.head_length}, {"kda.gate_lower_bound", -5.0}, {"ssm.conv_kernel", 4}});
  for (const std::string part : {"q", "k", "v"}) {
    s.matrix("attn_" + part, {s.width, channels});
    s.floats("ssm_conv1d_" + part + ".weight", {4, 1, channels});
  }
  for (const std::string gate : {"ssm_f", "ssm_g"}) {
    s.matrix(gate + "_a", {s.width, s.head_length});
    s.matrix(gate + "_b", {s.head_length, channels});
  }
  s.matrix("ssm_beta", {s.width, s.heads});
  s.floats("ssm_a", {s.heads});
  s.floats("ssm_dt.bias", {channels});
  s.norms({"ssm_norm"}, s.head_length);
  s.matrix("attn_output", {channels, s.width});
}

TensorIndex glm5_next(Shape s, const Latent& latent, const Experts& experts) {
  constexpr Count pool = 4;
  s.set({{"attention.head_count_kv", List{0, 0, 0, 1}},
         {"attention.layer_norm_epsilon", 1e-6},
         {"attention.indexer.kpool", pool},
         {"swiglu_clamp_exp", 10.0}});
  while (s.next_layer()) {
    if (s.layer() == 3) {
      s.latent_attention(latent);
      s.indexer(latent.query_rank);
      s.matrix("indexer_compressor_gate", {s.width, 128});
      s.floats("indexer_compressor_ape.weight", {128, pool});
    } else {
      channel_delta(s);
    }
    s.norms({"ffn_norm"});
    dense_and_then_routed(s, experts);
    for (const char* name : {"hc_attn", "hc_ffn"}) s.stream_weights(name);
  }
  return s.index;
}

void compressed_attention(Shape& s, Count pool) {
  constexpr Count rank = 1024;  // of queries, and of each group's output
  constexpr Count groups = 8;
  constexpr Count indexer_heads = 64;
  constexpr Count indexer_length = 128;
  s.set({{"attention.q_lora_rank", rank},
         {"attention.sliding_window", 128},
         {"attention.output_group_count", groups},
         {"attention.output_lora_rank", rank},
         {"attention.compress_rope_freq_base", 160'000.0},
         {"attention.indexer.head_count", indexer_heads},
         {"attention.indexer.key_length", indexer_length},
         {"attention.indexer.top_k", 512},
         {"rope.dimension_count", 64}});
  const auto compressor = [&](const std::string& name, Count length) {
    const Count outputs = pool == 4 ? 2 * length : length;
    for (const char* part : {"_kv", "_gate"}) s.matrix(name + part, {s.width, outputs});
    s.floats(name + "_ape.weight", {outputs, pool});
    s.floats(name + "_norm.weight", {length});
  };
  s.norms({"attn_sinks"}, s.heads);
  s.matrix("attn_q_a", {s.width, rank});
  s.norms({"attn_q_a_norm"}, rank);
  s.matrix("attn_q_b", {rank, s.heads * s.head_length});
  s.matrix("attn_kv", {s.width, s.head_length});
  s.norms({"attn_kv_a_norm"}, s.head_length);
  s.matrix("attn_output_a", {s.heads * s.head_length / groups, rank * groups});
  s.matrix("attn_output_b", {rank * groups, s.width});
  if (pool > 0) compressor("attn_compressor", s.head_length);
  if (pool != 4) return;
  compressor("indexer_compressor", indexer_length);
  s.matrix("indexer.proj", {s.width, indexer_heads});
  s.matrix("indexer.attn_q_b", {rank, indexer_heads * indexer_length});
}

TensorIndex deepseek4(Shape s, const Experts& experts) {
  const List pools{0, 4, 128, 4};
  s.stream_weights("output_hc", 4, 1);
  while (s.next_layer()) {
    compressed_attention(s, pools[s.layer()]);
    s.norms({"ffn_norm"});
    s.experts(experts);
    s.biased_sigmoid_router(experts);
    for (const char* name : {"hc_attn", "hc_ffn"}) s.stream_weights(name);
  }
  s.set({{"attention.compress_ratios", pools},
         {"expert_gating_func", 4},
         {"expert_weights_scale", 1.5},
         {"hash_layer_count", 0},
         {"swiglu_clamp_exp", 10.0}});
  return s.index;
}

}  // namespace

// docs/performance.md names the model that each follows.
std::map<std::string, TensorIndex> published_shapes(std::optional<TensorType> type) {
  const auto of = [&](const Sizes& sizes) { return Shape(sizes, type); };
  return {
      {"llama-1b", llama(of({"llama", 16, 2048, 32, 8, 64, 8192, 128'256, true}))},
      {"llama-8b", llama(of({"llama", 6, 4096, 32, 8, 128, 14336}))},
      {"qwen3-4b", llama(of({"qwen3", 12, 2560, 32, 8, 128, 9728, 32'000, true}))},
      {"odd", llama(of({"llama", 12, 2080, 26, 2, 80, 5608, 32'003}))},
      {"mixtral", llama(of({"llama", 2, 4096, 32, 8, 128, 14336}), {{8, 2, 14336}})},
      {"mistral3", llama(of({"mistral3", 6, 4096, 32, 8, 128, 14336}))},
      {"qwen3moe", llama(of({"qwen3moe", 4, 2048, 32, 4, 128, 6144}), {{128, 8, 768}})},
      {"qwen35", qwen_hybrid(of({"qwen35", 4, 4096, 16, 4, 256, 12288}))},
      {"qwen35moe", qwen_hybrid(of({"qwen35moe", 4, 2048, 16, 2, 256, 512}), {{128, 8, 512, 1}})},
      {"qwen3next", qwen_hybrid(of({"qwen3next", 4, 2048, 16, 2, 256, 512}), {{128, 10, 512, 1}})},
      {"gpt-oss", gpt_oss(of({"gpt-oss", 4, 2880, 64, 8, 64, 2880}), {32, 4, 2880})},
      {"gemma3", gemma3(of({"gemma3", 6, 3840, 16, 8, 256, 15360, 32'000, true}))},
      {"gemma4", gemma4(of({"gemma4", 6, 5376, 32, 16, 256, 21504, 32'000, true}))},
      {"gemma4-moe",
       gemma4(of({"gemma4", 6, 2816, 16, 8, 256, 2112, 32'000, true}), {{48, 8, 704}})},
      {"deepseek2", deepseek2(of({"deepseek2", 3, 7168, 128, 1, 192, 18432}), {1536, 128, 64, 128},
                              {16, 8, 2048, 1})},
      {"deepseek2-lite", deepseek2(of({"deepseek2", 3, 2048, 16, 16, 192, 10944}),
                                   {0, 128, 64, 128}, {64, 6, 1408, 2})},
      {"glm4moe", glm4moe(of({"glm4moe", 4, 4096, 96, 8, 128, 10944}), {24, 8, 1408, 1})},
      {"minimax-m2", minimax_m2(of({"minimax-m2", 3, 3072, 48, 8, 128, 1536}), {40, 8, 1536})},
      {"glm-dsa", deepseek2(of({"glm-dsa", 3, 6144, 64, 1, 256, 12288}), {2048, 192, 64, 256},
                            {16, 8, 2048, 1})},
      {"glm5-next", glm5_next(of({"glm5-next", 4, 4096, 64, 1, 128, 12288}), {1536, 256, 0, 256},
                              {16, 8, 2048, 1})},
      {"deepseek4", deepseek4(of({"deepseek4", 4, 4096, 64, 1, 512, 2048}), {16, 6, 2048, 1})}};
}

}  // namespace baton::bench
